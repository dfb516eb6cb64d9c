#include "tuner/search/features.h"

#include <algorithm>
#include <cmath>

#include "tuner/base/interval.h"
#include "tuner/search/moves.h"

namespace kerntune {
namespace {

// An estimate that beats the heuristic's by more has found a gap in the estimate.
constexpr double kMostEstimatedGain = 1.05;
constexpr float kPowerOfTwo = 0.7;

}  // namespace

double speed_of(double time_ms, double best_ms) { return std::sqrt(best_ms / time_ms); }

Describer::Describer(const Space& space) : space_(space), free_knobs_(free_knobs_of(space)) {
  for (const int knob : free_knobs_) {
    const std::vector<int64_t>& values = space.knobs[knob].values;
    if (values.front() <= 0) continue;
    const auto powers = std::ranges::count_if(values, is_power_of_two);
    if (powers > 0 && powers < std::ssize(values)) mixed_sizes_.push_back(knob);
  }
  if (space.estimate) start_cost_ = space.estimate(space.starts[0]).cost;
}

// Sizes matter by their ratios, and hardware favours powers of two.
void Describer::add_knobs(const Point& point, std::vector<float>& features) const {
  for (const int knob : free_knobs_) {
    const std::vector<int64_t>& values = space_.knobs[knob].values;
    const auto first = static_cast<float>(values.front());
    const float span = std::log2(values.back() / first);
    features.push_back(first > 0 && span > 0 ? std::log2(values[point[knob]] / first) / span
                                             : point[knob] / static_cast<float>(values.size() - 1));
  }
  for (const int knob : mixed_sizes_) {
    features.push_back(is_power_of_two(space_.knobs[knob].values[point[knob]]) ? kPowerOfTwo : 0);
  }
}

Features Describer::describe(const Point& point) const {
  Features features;
  if (!space_.estimate) {
    add_knobs(point, features.smooth);
    return features;
  }
  // Many knobs have no effect at a given point, so closeness is judged by the loop nest.
  Estimate estimate = space_.estimate(point);
  features.smooth = std::move(estimate.features);
  features.hints = {
      static_cast<float>(std::min(speed_of(estimate.cost, start_cost_), kMostEstimatedGain))};
  add_knobs(point, features.rough);
  return features;
}

}  // namespace kerntune
