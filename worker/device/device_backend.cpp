#include "worker/device/device_backend.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/device/arithmetic.h"
#include "worker/device/cpu_target.h"
#include "worker/device/disturbance.h"
#include "worker/device/host_limits.h"
#include "worker/device/range_backend.h"
#include "worker/device/soundness.h"
#include "worker/device/test_bench.h"
#include "worker/device/trials.h"

namespace kerntune {
namespace {

constexpr Seconds kLockPatience{120};
// A short trial timeout is meant for runaway kernels, and should not fail an ordinary compile or
// evaluation.
constexpr Seconds kShortestCompileTimeout{20};
// Where compiling and timing take turns: of the remaining budget, the part in which compiles may
// start. The rest is for measuring them.
constexpr double kCompileShare = 0.6;
// A kernel with run-time sizes takes one for each point that it is checked at.
constexpr size_t kKeptStations = 24;
// More would only wait for the GPU. Each OpenCL compiler also holds a context on it.
constexpr int kMostCudaCompilers = 32;
constexpr int kMostOpenClCompilers = 4;

// Two threads that wake on one core spin at each other's barrier for whole time slices. Pinning
// prevents that, but with cores to spare it would keep a thread from leaving a busy one.
bool fills_machine(const Target& target) { return target.threads == allowed_cores(); }

int compile_threads(const DeviceChoice& device) {
  if (device.on_host()) return usable_cores();
  // One core is left to the runner, which must keep the GPU's queue filled.
  return std::clamp(usable_cores() - 1, 1,
                    device.kind == DeviceKind::cuda ? kMostCudaCompilers : kMostOpenClCompilers);
}

// A machine that is short of threads, memory or disk causes these. The C compiler tests itself, and
// source often has configurations that do not compile.
bool may_be_machines_fault(const std::optional<Measurement>& result, const Tunable& kernel,
                           const Target& target) {
  return result &&
         (result->outcome == Outcome::crash || (result->outcome == Outcome::compile_error &&
                                                target.is_gpu() && kernel->source() == nullptr));
}

// Source can kill or freeze its own runner, which looks as if it were done from outside. Twice in a
// row is taken for its own doing.
Measurement measure_source(Trials& trials, const Built& built) {
  for (bool is_retry = false;; is_retry = true) {
    try {
      return trials.measure(built);
    } catch (const Disturbed& error) {
      if (is_retry) return {.outcome = Outcome::crash, .message = error.what()};
    }
  }
}

Instant deadline_of(const MeasureOptions& options) {
  return options.budget ? now() + *options.budget : Instant::max();
}

Seconds compile_timeout(const MeasureOptions& options) {
  return std::max(options.trial_timeout, kShortestCompileTimeout);
}

}  // namespace

RunnerSetup DeviceBackend::setup_for(const Target& target) const {
  const Target& own = device_.target;
  if (target.kind != own.kind ||
      !(target.is_gpu() ? target.isa == own.isa : host_supports(target.isa))) {
    throw Error(fmt::format("{} cannot run code for {}", own.is_gpu() ? device_.name : "this CPU",
                            describe(target)));
  }
  if (!target.is_gpu()) return {.pinned = fills_machine(target)};
  return {{own.kind, device_.index, device_.identity, target.flags, own.limits}};
}

std::optional<DeviceLock> DeviceBackend::lock_device(const MeasureOptions& options) {
  if (options.check_only && !options.takes_turn) return std::nullopt;
  // In exclusive-process mode, our context would keep the lock's holder from making its own.
  return DeviceLock(device_.identity, kLockPatience, options.stop, DeviceLock::kSilence,
                    [this] { free_device(); });
}

Station& DeviceBackend::station_for(const Tunable& kernel, const Target& target,
                                    const MeasureOptions& options) {
  Station* previous = stations_.empty() ? nullptr : &stations_.front();
  const auto known = std::ranges::find_if(stations_, [&](const Station& station) {
    return station.serves(kernel, target, options.more_data);
  });
  if (known == stations_.end()) {
    stations_.emplace_front(kernel, target, setup_for(target).device, device_, source_,
                            options.more_data, libraries_);
  } else {
    stations_.splice(stations_.begin(), stations_, known);
  }
  Station& station = stations_.front();
  Bench& bench = station.bench();
  if (previous != nullptr && previous != &station) {
    bench.take_runner(previous->bench());
    previous->rest();
  }
  if (stations_.size() > kKeptStations) stations_.pop_back();
  if (device_.surveyor && !bench.has_runner() && kernel->source() == nullptr) {
    bench.set_runner(std::make_unique<RunnerProcess>(setup_for(target), device_.surveyor->take()));
  }
  if (target.kind == DeviceKind::cuda && !keeper_) {
    keeper_ = std::make_unique<RunnerChannel>();
    keeper_->post(runner::Kind::survey, runner::pack(target.kind));
  }
  return station;
}

void DeviceBackend::prove_sound(Bench& bench, const Target& target, int64_t scratch_bytes,
                                const MeasureOptions& options) {
  const RunnerSetup setup = setup_for(target);
  const SoundnessTest test(target, buffer_bytes(bench.kernel()) + scratch_bytes);
  const Seconds timeout = compile_timeout(options);
  const MeasureOptions check{.check_only = true, .trial_timeout = timeout, .stop = options.stop};
  const Built built = libraries_.build(test.kernel, target, setup.device, test.program, timeout,
                                       Instant::max(), options.stop);
  TestBench own(test.kernel, arithmetic_of(test.kernel, target));
  own.take_runner(bench);
  own.prepare(setup, timeout, options.stop);
  const Measurement result =
      Trials(own, target.cache, setup.device.on_host(), check).measure(built);
  if (!result.ok()) {
    throw Error(fmt::format(
        "the machine is at fault, not a candidate: a program that is known to be right fails on {} "
        "too, with {}: {}",
        device_.name, name_of(result.outcome), result.message));
  }
  bench.take_runner(own);
}

BuildQueue DeviceBackend::start_builds(Station& station, const Target& target,
                                       const DeviceChoice& choice,
                                       std::span<const Program> programs, const BuildLimits& limits,
                                       const std::stop_token& stop) {
  const auto build = [&, programs, limits](size_t i, const std::stop_token& abandon) -> Built {
    if (i > 0 && now() >= limits.last_start) return {};
    const Instant deadline = i == 0 && limits.finish_first ? Instant::max() : limits.deadline;
    return station.build(target, programs[i], limits.timeout, deadline, abandon);
  };
  return {programs.size(), compile_threads(choice), build, stop};
}

Measurements DeviceBackend::measure(const Tunable& kernel, const Target& target,
                                    std::span<const Program> programs,
                                    const MeasureOptions& options) {
  const Instant deadline = deadline_of(options);
  Measurements results(programs.size());
  std::vector<size_t> places;  // Of the programs of the current attempt.
  MeasureOptions attempt = options;
  attempt.on_result = [&](size_t index, const Measurement& measurement) {
    results[places[index]] = measurement;
    if (measurement.outcome == Outcome::ok &&
        (attempt.best_ms == 0 || measurement.time_ms < attempt.best_ms)) {
      attempt.best_ms = measurement.time_ms;
    }
    if (options.on_result) options.on_result(places[index], measurement);
  };
  undisturbed([&] {
    places.clear();
    std::vector<Program> rest;
    for (size_t i = 0; i < programs.size(); ++i) {
      if (results[i]) continue;
      places.push_back(i);
      rest.push_back(programs[i]);
    }
    if (rest.size() < programs.size() && now() >= deadline) return;
    if (options.budget) attempt.budget = deadline - now();
    measure_once(kernel, target, rest, attempt);
  });
  return results;
}

void DeviceBackend::measure_once(const Tunable& kernel, const Target& target,
                                 std::span<const Program> programs, const MeasureOptions& options) {
  const bool takes_turns = setup_for(target).device.on_host();
  const Instant deadline = deadline_of(options);
  const Seconds timeout = compile_timeout(options);
  size_t next = 0;
  bool has_result = false;
  const auto goes_on = [&] { return next < programs.size() && (!has_result || now() < deadline); };
  try {
    const auto lock = lock_device(options);
    Station& station = station_for(kernel, target, options);
    const RunnerSetup setup = station.completed(setup_for(target), target);
    Bench& bench = station.bench();
    Trials trials(bench, target.cache, takes_turns, options, kernel->source());
    if (options.reference && !bench.checks_all()) {
      // It is almost always in the cache.
      trials.compare_with(
          station.build(target, *options.reference, timeout, Instant::max(), options.stop));
    }
    while (goes_on()) {
      const size_t first = next;
      const Instant last_start =
          takes_turns ? now() + (deadline - now()) * kCompileShare : deadline;
      const BuildQueue builds =
          start_builds(station, target, setup.device, programs.subspan(first),
                       {timeout, last_start, deadline, first == 0}, options.stop);
      bench.prepare(setup, timeout, options.stop);
      if (takes_turns) builds.get_all();
      for (; goes_on(); ++next) {
        // A GPU takes whichever is ready, so that one slow compile does not leave it idle.
        const size_t index = takes_turns ? next : builds.nth_to_end(next);
        const Built& built = builds.get(index - first);
        if (std::holds_alternative<std::monostate>(built)) {
          if (takes_turns) break;
          continue;
        }
        if (lock) lock->check();
        const Measurement measurement =
            kernel->source() != nullptr ? measure_source(trials, built) : trials.measure(built);
        if (!options.check_only && may_be_machines_fault(measurement, kernel, target)) {
          // A new candidate's scratch may really be too large.
          prove_sound(bench, target, 0, options);
          bench.prepare(setup, timeout, options.stop);
        }
        if (lock) lock->check();
        has_result = true;
        options.on_result(index, measurement);
      }
    }
  } catch (const Stopped&) {
    return;
  }
}

Measurements DeviceBackend::race(const Tunable& kernel, const Target& target,
                                 std::span<const Program> finalists,
                                 const MeasureOptions& options) {
  const RunnerSetup device = setup_for(target);
  const Instant deadline = deadline_of(options);
  const Seconds timeout = compile_timeout(options);
  const auto attempt = [&] {
    const auto lock = lock_device(options);
    Station& station = station_for(kernel, target, options);
    const RunnerSetup setup = station.completed(device, target);
    Bench& bench = station.bench();
    const BuildQueue builds =
        start_builds(station, target, setup.device, finalists, {timeout}, options.stop);
    bench.prepare(setup, timeout, options.stop);
    Measurements results =
        Trials(bench, target.cache, setup.device.on_host(), options, kernel->source())
            .race(builds.get_all(), deadline);
    // Finalists have passed before. One that passes now vouches for the machine's arithmetic.
    const bool any_passed =
        std::ranges::any_of(results, [](const auto& result) { return result && result->ok(); });
    for (size_t i = 0; i < results.size() && !options.check_only; ++i) {
      if (may_be_machines_fault(results[i], kernel, target) || (i == 0 && !any_passed)) {
        prove_sound(bench, target, finalists[i].scratch_bytes, options);
      }
    }
    if (lock) lock->check();
    return results;
  };
  try {
    return undisturbed(attempt);
  } catch (const Stopped&) {
    return Measurements(finalists.size());
  }
}

void DeviceBackend::free_device() {
  if (device_.identity != kHostIdentity && !stations_.empty())
    stations_.front().bench().set_runner(nullptr);
}

void DeviceBackend::release() {
  if (device_.surveyor) device_.surveyor->take();
  keeper_.reset();
  stations_.clear();
  libraries_.clear();
}

std::unique_ptr<Backend> open_backend(const LocalDevice& device, SourceAccess source) {
  return with_run_time_sizes(std::make_unique<DeviceBackend>(device, std::move(source)));
}

}  // namespace kerntune
