// Numbers as people read them.
#pragma once

#include <cstdint>
#include <string>

namespace kerntune {

// Four significant digits at any magnitude, never with an exponent: "0.001234", "12.30", "12345".
std::string figure(double value);
// "1 trial", "2 trials".
std::string counted(int64_t count, const std::string& noun);
// "1:05", "2:01:05".
std::string clock_time(double seconds);
// Rounded down, so that "100%" means all.
std::string percent(double fraction);
// "1.25x", or "-" without a baseline.
std::string gain(double baseline_ms, double time_ms);

}  // namespace kerntune
