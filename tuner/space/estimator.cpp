#include "tuner/space/estimator.h"

#include <algorithm>
#include <cmath>

#include "tuner/space/family.h"

namespace kerntune {
namespace {

constexpr int kMostDetailedStages = 4;
// Of its own cost, what a stage still costs within its readers.
constexpr double kInlinedShare = 0.5;

}  // namespace

Estimator::Estimator(const Pipeline& pipeline, const Target& target, const Schedule& baseline) {
  for (const Stage& stage : pipeline.stages) {
    facts_.emplace_back(pipeline, stage, target);
    baseline_.push_back(estimate_stage(baseline_.size(), baseline));
  }
  for (const Estimate& own : baseline_) {
    const auto costs_more = [&](const Estimate& other) { return other.cost > own.cost; };
    detailed_.push_back(std::ranges::count_if(baseline_, costs_more) < kMostDetailedStages &&
                        std::ranges::count(detailed_, true) < kMostDetailedStages);
  }
}

Estimate Estimator::estimate_stage(size_t index, const Schedule& schedule) const {
  return family_of(facts_[index].target).estimate(facts_[index], schedule.stages[index]);
}

Estimate Estimator::estimate(const Schedule& schedule) const {
  Estimate whole;
  for (size_t index = 0; index < facts_.size(); ++index) {
    const bool inlined = schedule.stages[index].inlined;
    const Estimate part = inlined ? baseline_[index] : estimate_stage(index, schedule);
    whole.cost += part.cost * (inlined ? kInlinedShare : 1);
    if (facts_[index].stage.inlinable) whole.features.push_back(inlined ? 1 : 0);
    if (detailed_[index]) std::ranges::copy(part.features, std::back_inserter(whole.features));
  }
  return whole;
}

float doublings(double value, double per_unit) {
  return static_cast<float>(std::log2(std::max(value, 1.0 / 1024)) / per_unit);
}

}  // namespace kerntune
