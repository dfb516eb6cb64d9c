#include "server/budget.h"

#include <algorithm>

namespace kerntune {
namespace {

// Larger batches compile faster, and smaller ones let the search learn sooner.
constexpr size_t kSmallBatch = 4;
// A GPU's worker compiles on all its host's cores while it times, and they idle as a batch drains.
constexpr size_t kSmallGpuBatch = 16;

// What a trial is taken to cost until some have been seen: a compile and a few runs.
constexpr double kCompileSeconds = 0.15;
constexpr double kRunsPerTrial = 4;
constexpr double kLeastTrialSeconds = 0.001;

// Of a baseline's overhead, the part that coming back to the kernel is taken to cost. A worker
// makes test data while it compiles, and may have kept some.
constexpr double kRepeatedSetupShare = 0.5;
constexpr double kLargestSetupShare = 0.7;

// A finalist is compiled already, but is run more often than in a trial.
constexpr double kEntrantShareOfTrial = 0.4;
constexpr double kRunsPerEntrant = 6;
constexpr size_t kUsualEntrants = 4;
constexpr double kWantedRaceShare = 0.12;
constexpr double kLargestRaceShare = 0.4;
constexpr double kLongestWantedRace = 2;
constexpr double kUnlimitedRaceSeconds = 0.5;
// A search that ran a little over still gets its race, at the cost of the kernels after it.
constexpr double kRaceSlackSeconds = 0.5;

double run_seconds(double time_ms) { return kRunsPerTrial * time_ms / 1000; }

}  // namespace

// Users are promised 10% plus 2 s. The other half is for starting and stopping the command.
bool Budget::overrun(double now) const { return limit_ > 0 && now >= limit_ * 1.05 + 1; }

void Budget::observe(size_t kernel, Phase phase, double seconds, size_t trials, double best_ms) {
  Costs& costs = costs_[kernel];
  costs.spent += seconds;
  if (trials == 0) return;
  if (phase == Phase::baseline) {
    const double rest = seconds - trials * (kCompileSeconds + run_seconds(best_ms));
    costs.setup = std::max(0.0, rest * kRepeatedSetupShare);
  } else if (phase == Phase::search) {
    // The set-up is only an estimate, so it may not explain most of the time away.
    costs.search_seconds += std::max(seconds - due_setup(kernel), seconds / 2);
    costs.quickest_batch =
        costs.search_trials == 0 ? seconds : std::min(costs.quickest_batch, seconds);
    costs.search_trials += trials;
  }
  loaded_ = kernel;
}

void Budget::begin_slice(size_t kernel, double now) {
  const double left = std::max(0.0, limit_ - now);
  const auto turns = static_cast<double>(costs_.size() - kernel);
  // Set-ups come off the top, up to an equal share each, and the rest is split evenly.
  const auto allowed = [&](double setup) { return std::min(setup, left / turns); };
  const double setup = due_setup(kernel);
  double setups = allowed(setup);
  for (size_t later = kernel + 1; later < costs_.size(); ++later) {
    setups += allowed(costs_[later].setup);
  }
  const double slice = allowed(setup) + (left - setups) / turns;
  // A turn that would go mostly on its set-up is better left to the kernels after it.
  const bool skipped = turns > 1 && setup > kLargestSetupShare * slice;
  costs_[kernel].slice_end = skipped ? now : now + slice;
  costs_[kernel].slice_seconds = skipped ? 0 : std::max(0.0, slice - setup);
}

Budget::Allowance Budget::search_batch(size_t kernel, double now, double best_ms,
                                       bool on_gpu) const {
  const size_t small_batch = on_gpu ? kSmallGpuBatch : kSmallBatch;
  const size_t large_batch = 2 * small_batch;
  if (limit_ == 0) return {.trials = large_batch};
  const double cost = race_cost(kernel, std::vector<double>(kUsualEntrants, best_ms));
  const bool worth_racing = cost <= kLargestRaceShare * costs_[kernel].slice_seconds;
  const double reserved = worth_racing ? std::max(cost, wanted_race_seconds(kernel)) : 0;
  const double seconds = costs_[kernel].slice_end - now - reserved;
  // A GPU's candidates compile side by side, so a few take nearly as long as a full batch.
  if (on_gpu && seconds < costs_[kernel].quickest_batch / 2) return {};
  const double affordable = (seconds - due_setup(kernel)) / trial_cost(kernel, best_ms);
  const bool is_ample = costs_[kernel].search_trials > 0 && affordable >= 2 * large_batch;
  const auto trials =
      static_cast<size_t>(std::clamp<double>(affordable, 0, is_ample ? large_batch : small_batch));
  return {trials, seconds};
}

std::optional<double> Budget::race(size_t kernel, double now,
                                   const std::vector<double>& times_ms) const {
  const double cost = due_setup(kernel) + race_cost(kernel, times_ms);
  if (limit_ == 0) return std::max(cost, kUnlimitedRaceSeconds);
  const double left = costs_[kernel].slice_end - now;
  if (cost > left + (loaded_ == kernel ? kRaceSlackSeconds : 0)) return std::nullopt;
  return std::max(cost, std::min(left, due_setup(kernel) + wanted_race_seconds(kernel)));
}

double Budget::trial_cost(size_t kernel, double time_ms) const {
  const Costs& costs = costs_[kernel];
  if (costs.search_trials == 0) return kCompileSeconds + run_seconds(time_ms);
  return std::max(kLeastTrialSeconds, costs.search_seconds / costs.search_trials);
}

double Budget::race_cost(size_t kernel, const std::vector<double>& times_ms) const {
  double cost = 0;
  for (const double time_ms : times_ms) {
    cost += std::max(kEntrantShareOfTrial * trial_cost(kernel, time_ms),
                     kRunsPerEntrant * time_ms / 1000);
  }
  return cost;
}

double Budget::wanted_race_seconds(size_t kernel) const {
  return std::min(kWantedRaceShare * costs_[kernel].slice_seconds, kLongestWantedRace);
}

}  // namespace kerntune
