// Kernels as the JSON form of the kerntune.v1.Kernel message.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Reads and checks one message, an array of them, or JSON Lines. `text` is the file's raw bytes.
// Throws InputError, whose message starts with `file_name:line:column` and shows a caret.
std::vector<Kernel> kernels_from_json(std::string_view text, std::string_view file_name);

// One line, with no line break at its end.
std::string kernel_to_json(const Kernel& kernel);

}  // namespace kerntune
