#pragma once

#include <string>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// The kernel as `.kern` text that parses back to the same key, ending in a line break. Sizes are
// resolved and casts explicit. A large expression that a statement uses twice is written once and
// named with `:=`, so the text grows with the number of nodes, however they are shared.
std::string print_kernel(const Kernel& kernel);

// One node that is no literal, for a message.
std::string print_expression(const Kernel& kernel, NodeId node);

// A number, or an expression of run-time sizes.
std::string print_length(const Kernel& kernel, int64_t most, NodeId length);
std::vector<std::string> print_shape(const Kernel& kernel, const Tensor& tensor);

}  // namespace kerntune
