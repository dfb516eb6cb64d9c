// The data that a source kernel describes, as opposed to the files that it names.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "tuner/source/source_kernel.h"

namespace kerntune {

// Gives `write` all the elements, a piece at a time. They are the same on every machine. `data` is
// the argument's or its answer's, and no file. Throws KernelError if an expression fails.
void generate(const Data& data, const SourceArgument& argument,
              const std::function<void(std::span<const std::byte>)>& write);

}  // namespace kerntune
