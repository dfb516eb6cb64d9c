#include "server/cache/possible_time.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/pipeline/least_time.h"

namespace kerntune {
namespace {

constexpr double kShortestMs = 1e-7;  // Less than a clock cycle.
constexpr double kLongestMs = 366 * 24 * 3600e3;
// In GFLOP/s and in GB/s alike. Both are over ten times what today's fastest reach.
constexpr double kThreadPeak = 1e4;
constexpr double kGpuPeak = 1e8;

// It counts only the work that no compiler can skip. Inputs may be read in part, a loop over
// integers may have a closed form, and a condition may rule out nearly all terms.
double least_possible_ms(const Kernel& kernel, const Target& target) {
  const double peak = target.is_gpu() ? kGpuPeak : kThreadPeak * target.threads;
  double written = 0;
  for (const Tensor& tensor : kernel.tensors) {
    if (tensor.role == TensorRole::out) written += static_cast<double>(tensor.bytes());
  }
  const bool may_fold = std::ranges::any_of(kernel.nodes, [](const Node& node) {
    return node.op == Op::where || (is_reduction(node.op) && !is_float(node.type));
  });
  return std::max(
      {kShortestMs, written / peak / 1e6, may_fold ? 0 : least_ms(kernel, {.gflops = peak})});
}

}  // namespace

std::string why_impossible(double time_ms, const Kernel& kernel, const Target& target) {
  const double least = least_possible_ms(kernel, target);
  if (time_ms >= least && time_ms <= kLongestMs) return "";
  return fmt::format("{:g} ms is an impossible time for {}, which takes from {:.3g} ms to a year",
                     time_ms, kernel.name, least);
}

}  // namespace kerntune
