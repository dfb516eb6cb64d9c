#include "server/tuning/budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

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

// Of the time, the part that is shared equally, so that every kernel gets a search.
constexpr double kEqualShare = 0.4;

double run_seconds(double time_ms) { return kRunsPerTrial * time_ms / 1000; }

}  // namespace

Budget::Budget(double limit, size_t kernels) : limit_(limit), costs_(kernels), order_(kernels) {
  std::iota(order_.begin(), order_.end(), 0);
}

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

// What a search leaves ungained falls roughly as one over its time. The sum of that over kernels is
// least when their times go with the square roots of their gains.
void Budget::weigh(const std::vector<double>& gains) {
  double mean_root = 0;
  for (const double gain : gains) mean_root += std::sqrt(gain) / std::ssize(gains);
  if (!std::isnormal(mean_root)) return;
  for (size_t kernel = 0; kernel < costs_.size(); ++kernel) {
    costs_[kernel].weight = kEqualShare + (1 - kEqualShare) * std::sqrt(gains[kernel]) / mean_root;
  }
  std::ranges::stable_sort(order_, {}, [&](size_t kernel) { return costs_[kernel].weight; });
}

void Budget::begin_slice(size_t kernel, double now) {
  const double left = std::max(0.0, limit_ - now);
  const std::span to_come(std::ranges::find(order_, kernel), order_.end());
  double weights = 0;
  for (const size_t other : to_come) weights += costs_[other].weight;
  // Set-ups come off the top, up to each kernel's share, and the rest is split by weight.
  const auto share = [&](size_t other) { return costs_[other].weight / weights; };
  const auto allowed = [&](size_t other) {
    return std::min(other == kernel ? due_setup(kernel) : costs_[other].setup, left * share(other));
  };
  double setups = 0;
  for (const size_t other : to_come) setups += allowed(other);
  const double setup = due_setup(kernel);
  const double slice = allowed(kernel) + (left - setups) * share(kernel);
  // A turn that would go mostly on its set-up is better left to the kernels after it.
  const bool skipped = to_come.size() > 1 && setup > kLargestSetupShare * slice;
  costs_[kernel].slice_end = skipped ? now : now + slice;
  costs_[kernel].slice_seconds = skipped ? 0 : std::max(0.0, slice - setup);
}

double Budget::search_share(size_t kernel, double now) const {
  const Costs& costs = costs_[kernel];
  if (costs.slice_seconds == 0) return 0;
  const double passed = now - (costs.slice_end - costs.slice_seconds);
  return std::clamp(passed / (costs.slice_seconds - wanted_race_seconds(kernel)), 0.0, 1.0);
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
  if (limit_ == 0) {
    return std::max(cost, std::clamp(kWantedRaceShare * spent(kernel), kUnlimitedRaceSeconds,
                                     kLongestWantedRace));
  }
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
