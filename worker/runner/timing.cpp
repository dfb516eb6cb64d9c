#include "worker/runner/timing.h"

#include <algorithm>
#include <chrono>

namespace kerntune::runner {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kShortestCallSeconds = 1e-9;

}  // namespace

Timed time_candidate(Workspace& workspace, const Time& request) {
  workspace.select(request.program, DataSet::random, request.limits);
  // Repeated calls would find the cache warm, or drive `inout` data to infinities and subnormals.
  const Grouping grouping =
      request.cold || workspace.has_inout() ? Grouping{} : workspace.grouping();

  std::vector<double> times;
  int calls = 1;
  const auto end = Clock::now() + std::chrono::duration<double>(request.seconds);
  while (std::ssize(times) < request.runs || Clock::now() < end) {
    workspace.restore();
    const double seconds = workspace.time(request.limits, calls, request.cold);
    if (seconds < grouping.seconds && calls < grouping.calls) {
      calls *= 2;
      times.clear();
    } else {
      times.push_back(std::max(seconds / calls, kShortestCallSeconds));
    }
  }
  workspace.verify();

  // Noise only adds time. The first runs are the warm-up, which a low quantile passes over.
  std::ranges::sort(times);
  return {times[times.size() / 10], static_cast<int>(times.size())};
}

}  // namespace kerntune::runner
