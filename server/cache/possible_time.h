#pragma once

#include <string>

#include "tuner/tunable/tunable.h"

namespace kerntune {

// Empty unless no device of the target's kind could run the kernel in that time, by a wide margin.
std::string why_impossible(double time_ms, const Tunable& kernel, const Target& target);

}  // namespace kerntune
