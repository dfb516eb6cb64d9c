#include "worker/batch_run.h"

#include <algorithm>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "worker/device/disturbance.h"

namespace kerntune {
namespace {

constexpr int kTurns = 5;

MeasureOptions options_of(const Batch& batch, const std::stop_token& stop) {
  using Duration = MeasureOptions::Duration;
  MeasureOptions options{.best_ms = batch.best_ms,
                         .reference = batch.reference,
                         .may_skip = batch.may_skip,
                         .patient = batch.patient,
                         .stop = stop};
  if (batch.trial_timeout_seconds > 0) {
    options.trial_timeout = Duration(batch.trial_timeout_seconds);
  }
  if (batch.budget_seconds > 0) options.budget = Duration(batch.budget_seconds);
  return options;
}

// A race compares every finalist with the first.
Batch with_reference_first(Batch batch) {
  std::stable_partition(batch.trials.begin(), batch.trials.end(), [&](const Trial& trial) {
    return !trial.kernel && trial.program == batch.reference;
  });
  return batch;
}

// The last program is another kernel's, with other data. So the two kernels race in turns, and each
// program gets its median.
Measurements race_with_rival(Backend& backend, const Batch& batch, std::vector<Program> programs,
                             MeasureOptions options) {
  const std::vector<Program> rival{programs.back()};
  programs.pop_back();
  if (options.budget) *options.budget /= kTurns;
  MeasureOptions alone = options;
  alone.reference.reset();
  std::vector<std::vector<Measurement>> turns(programs.size() + 1);
  for (int turn = 0; turn < kTurns; ++turn) {
    Measurements results = backend.race(batch.kernel, batch.target, programs, options);
    results.push_back(
        backend.race(batch.trials.back().kernel.value(), batch.target, rival, alone).at(0));
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Measurement>& result = results[i];
      if (!result) return Measurements(turns.size());
      turns[i].push_back(*result);
    }
  }
  return mapped(turns, [](std::vector<Measurement> own) {
    std::ranges::sort(own, {}, &Measurement::time_ms);
    return std::optional(own.front().ok() ? own[own.size() / 2] : own.front());
  });
}

}  // namespace

BatchRun::BatchRun(Backend& backend, Batch batch)
    : batch_(with_reference_first(std::move(batch))),
      thread_([this, &backend](const std::stop_token& stop) { run(backend, stop); }) {}

std::vector<Program> BatchRun::programs() const {
  std::vector<Program> programs(batch_.trials.size());
  std::ranges::transform(batch_.trials, programs.begin(), &Trial::program);
  return programs;
}

void BatchRun::race(Backend& backend, const MeasureOptions& options) {
  const Trial& last = batch_.trials.back();
  const Measurements results =
      last.kernel ? race_with_rival(backend, batch_, programs(), options)
                  : backend.race(batch_.kernel, batch_.target, programs(), options);
  // Under one lock, because the server wants a race's results in a single call.
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < results.size(); ++i) {
    if (const auto& result = results[i]) results_.push_back({batch_.trials[i].id, *result});
  }
}

void BatchRun::run(Backend& backend, const std::stop_token& stop) {
  MeasureOptions options = options_of(batch_, stop);
  options.on_result = [this](size_t index, const Measurement& measurement) {
    const std::lock_guard lock(mutex_);
    results_.push_back({batch_.trials[index].id, measurement});
  };
  std::optional<WorkerFailure> failure;
  try {
    if (batch_.race) {
      race(backend, options);
    } else {
      backend.measure(batch_.kernel, batch_.target, programs(), options);
    }
  } catch (const KernelError& error) {
    failure = {batch_.id, error.what(), /*kernel_only=*/true};
  } catch (const Disturbed& error) {
    // Source may have done it to its own runner, which must not count against the worker.
    failure = {batch_.id, error.what(), /*kernel_only=*/batch_.kernel->source() != nullptr};
  } catch (const std::exception& error) {
    failure = {batch_.id, error.what()};
  }
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  ended_ = true;
  changed_.notify_all();
}

void BatchRun::wait(std::chrono::milliseconds patience, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, patience, [this] { return ended_; });
}

void BatchRun::abandon() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
}

bool BatchRun::report(PollRequest& request) {
  const std::lock_guard lock(mutex_);
  for (TrialResult& result : std::exchange(results_, {})) {
    request.results.push_back(std::move(result));
  }
  if (failure_) request.failure = std::exchange(failure_, std::nullopt);
  return ended_;
}

}  // namespace kerntune
