#pragma once

#include <string>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// The SHA-256, in hex, of what the kernel computes and of its argument order. It is blind to
// names, `repeat` and ranges. Databases hold these keys, so a kernel's key never changes.
std::string kernel_key(const Kernel& kernel);

}  // namespace kerntune
