#pragma once

#include <string>

#include "tuner/kernel/kernel.h"
#include "tuner/target/target.h"

namespace kerntune {

// Empty unless no device of the target's kind could run the kernel in that time, by a wide margin.
std::string why_impossible(double time_ms, const Kernel& kernel, const Target& target);

}  // namespace kerntune
