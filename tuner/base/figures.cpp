#include "tuner/base/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace kerntune {

std::string figure(double value) {
  if (value == 0) return "0";
  const double leading_place = std::floor(std::log10(std::abs(value)));
  return fmt::format("{:.{}f}", value, static_cast<int>(std::clamp(3 - leading_place, 0.0, 9.0)));
}

std::string counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string clock_time(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string percent(double fraction) { return fmt::format("{:.0f}%", std::floor(100 * fraction)); }

std::string gain(double baseline_ms, double time_ms) {
  return baseline_ms > 0 && time_ms > 0 ? fmt::format("{:.2f}x", baseline_ms / time_ms) : "-";
}

}  // namespace kerntune
