#include "server/cache/possible_time.h"

#include <fmt/format.h>

#include <algorithm>

namespace kerntune {
namespace {

constexpr double kShortestMs = 1e-7;  // Less than a clock cycle.
constexpr double kLongestMs = 366 * 24 * 3600e3;
// In GFLOP/s and in GB/s alike. Both are over ten times what today's fastest reach.
constexpr double kThreadPeak = 1e4;
constexpr double kGpuPeak = 1e8;

}  // namespace

std::string why_impossible(double time_ms, const Tunable& kernel, const Target& target) {
  const double peak = target.is_gpu() ? kGpuPeak : kThreadPeak * target.threads;
  const double least = std::max(kShortestMs, kernel->unavoidable_ms(peak));
  if (time_ms >= least && time_ms <= kLongestMs) return "";
  return fmt::format("{:g} ms is an impossible time for {}, which takes from {:.3g} ms to a year",
                     time_ms, kernel->name(), least);
}

}  // namespace kerntune
