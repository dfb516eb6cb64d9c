#pragma once

#include <string>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// The serialised kerntune.v1.Kernel message, for code that does not include protobuf.
std::string kernel_bytes(const Kernel& kernel);

}  // namespace kerntune
