#include "worker/runner/timing.h"

#include <algorithm>
#include <chrono>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace kerntune::runner {
namespace {

using Clock = std::chrono::steady_clock;

// Calls are batched until a run is this long, so that reading the clock does not count.
constexpr double kShortestRunSeconds = 20e-6;
constexpr int kMostCallsPerRun = 1 << 16;
constexpr double kShortestCallSeconds = 1e-9;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Evicts the bytes from every cache of every core.
void flush([[maybe_unused]] std::span<const std::byte> bytes) {
  constexpr uintptr_t kLine = 64;
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  [[maybe_unused]] const auto each_line = [&](auto evict) {
    for (uintptr_t line = start / kLine * kLine; line < start + bytes.size(); line += kLine) {
      evict(line);
    }
  };
#if defined(__x86_64__)
  static const bool has_fast_flush = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
           (features & bit_CLFLUSHOPT) != 0;
  }();
  if (has_fast_flush) {
    each_line([](uintptr_t line) { asm volatile("clflushopt (%0)" : : "r"(line) : "memory"); });
  } else {
    each_line([](uintptr_t line) { asm volatile("clflush (%0)" : : "r"(line) : "memory"); });
  }
  asm volatile("mfence" : : : "memory");
#elif defined(__aarch64__)
  each_line([](uintptr_t line) { asm volatile("dc civac, %0" : : "r"(line) : "memory"); });
  asm volatile("dsb ish" : : : "memory");
#endif
}

void flush(const Workspace& workspace) {
  for (int i = 0; i < std::ssize(workspace.arguments()); ++i) flush(workspace.bytes(i));
  flush(workspace.scratch());
}

double clock_overhead() {
  double least = 1;
  for (int i = 0; i < 32; ++i) least = std::min(least, seconds_since(Clock::now()));
  return least;
}

}  // namespace

Timed time_candidate(const Candidate& candidate, Workspace& workspace, const Time& request) {
  workspace.arrange(DataSet::random, candidate.scratch_bytes());
  // Repeated calls would find the cache warm, or drive `inout` data to infinities and subnormals.
  const bool may_batch = !request.cold && !workspace.has_inout();
  const double overhead = clock_overhead();

  std::vector<double> times;
  int calls = 1;
  const Clock::time_point start = Clock::now();
  while (std::ssize(times) < request.runs || seconds_since(start) < request.seconds) {
    workspace.restore();
    if (request.cold) flush(workspace);
    const double seconds = candidate.run(workspace, request.limits, calls) - overhead;
    if (may_batch && seconds < kShortestRunSeconds && calls < kMostCallsPerRun) {
      calls *= 2;
      times.clear();
    } else {
      times.push_back(std::max(seconds / calls, kShortestCallSeconds));
    }
  }
  verify_canaries(workspace);

  // Noise only adds time. The first runs are the warm-up, which a low quantile passes over.
  std::ranges::sort(times);
  return {times[times.size() / 10], static_cast<int>(times.size())};
}

}  // namespace kerntune::runner
