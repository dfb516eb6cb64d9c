#include "worker/device/cpu_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "worker/device/cpu_target.h"
#include "worker/device/device_lock.h"
#include "worker/device/host_limits.h"
#include "worker/device/trials.h"

namespace kerntune {
namespace {

constexpr Seconds kLockPatience{120};
// A short trial timeout is meant for runaway kernels, and should not fail an ordinary compile or
// evaluation.
constexpr Seconds kShortestCompileTimeout{20};
// Of the remaining budget, the part in which compiles may start. The rest is for measuring them.
constexpr double kCompileShare = 0.6;
constexpr size_t kKeptBenches = 8;

void require_runnable(const Target& target) {
  if (target.kind == DeviceKind::cpu && host_supports(target.isa)) return;
  throw Error(fmt::format("this CPU cannot run code for {}", describe(target)));
}

// Two threads that wake on one core spin at each other's barrier for whole time slices. Pinning
// prevents that, but with cores to spare it would keep a thread from leaving a busy one.
bool fills_machine(const Target& target) { return target.threads == allowed_cores(); }

std::optional<DeviceLock> lock_device(const MeasureOptions& options) {
  if (options.check_only) return std::nullopt;
  return DeviceLock("cpu", kLockPatience, options.stop);
}

Instant deadline_of(const MeasureOptions& options) {
  return options.budget ? now() + *options.budget : Instant::max();
}

Seconds compile_timeout(const MeasureOptions& options) {
  return std::max(options.trial_timeout, kShortestCompileTimeout);
}

}  // namespace

CpuBackend::CpuBackend() : target_(detect_cpu_target()) {}

TestBench& CpuBackend::bench_for(const Kernel& kernel) {
  const auto known = std::ranges::find(benches_, kernel, &TestBench::kernel);
  if (!benches_.empty() && known != benches_.begin()) benches_.front().release();
  if (known == benches_.end()) {
    benches_.emplace_front(kernel);
  } else {
    benches_.splice(benches_.begin(), benches_, known);
  }
  if (benches_.size() > kKeptBenches) benches_.pop_back();
  return benches_.front();
}

std::vector<Built> CpuBackend::build(TestBench& bench, const Target& target,
                                     std::span<const Program> programs, const BuildLimits& limits,
                                     const std::stop_token& stop) {
  std::future<void> prepared = std::async(
      std::launch::async, [&] { bench.prepare(fills_machine(target), limits.timeout, stop); });
  std::vector<Built> built = libraries_.build(bench.kernel(), target, programs, limits, stop);
  prepared.get();
  return built;
}

Measurements CpuBackend::measure(const Kernel& kernel, const Target& target,
                                 std::span<const Program> programs, const MeasureOptions& options) {
  require_runnable(target);
  const Instant deadline = deadline_of(options);
  Measurements results(programs.size());
  size_t next = 0;
  const auto goes_on = [&] { return next < programs.size() && (next == 0 || now() < deadline); };
  try {
    const auto lock = lock_device(options);
    TestBench& bench = bench_for(kernel);
    Trials trials(bench, target.cache, options);
    if (options.reference) {
      // It is almost always in the cache.
      trials.compare_with(libraries_.build(kernel, target, {&*options.reference, 1},
                                           {compile_timeout(options)}, options.stop)[0]);
    }
    while (goes_on()) {
      const BuildLimits limits{compile_timeout(options), now() + (deadline - now()) * kCompileShare,
                               deadline, next == 0};
      for (const Built& built :
           build(bench, target, programs.subspan(next), limits, options.stop)) {
        if (!goes_on() || std::holds_alternative<std::monostate>(built)) break;
        const Measurement measurement = trials.measure(built);
        results[next] = measurement;
        if (options.on_result) options.on_result(next, measurement);
        ++next;
      }
    }
  } catch (const Stopped&) {
    return results;
  }
  return results;
}

Measurements CpuBackend::race(const Kernel& kernel, const Target& target,
                              std::span<const Program> finalists, const MeasureOptions& options) {
  require_runnable(target);
  const Instant deadline = deadline_of(options);
  try {
    const auto lock = lock_device(options);
    TestBench& bench = bench_for(kernel);
    const std::vector<Built> built =
        build(bench, target, finalists, {compile_timeout(options)}, options.stop);
    return Trials(bench, target.cache, options).race(built, deadline);
  } catch (const Stopped&) {
    return Measurements(finalists.size());
  }
}

void CpuBackend::release() {
  benches_.clear();
  libraries_.clear();
}

std::unique_ptr<Backend> open_backend(std::string_view device) {
  if (device.empty() || device == "cpu") return std::make_unique<CpuBackend>();
  throw InputError(fmt::format("there is no device '{}' here; this machine offers: cpu", device));
}

}  // namespace kerntune
