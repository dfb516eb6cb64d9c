#include "tuner/space/estimator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/base/interval.h"
#include "tuner/base/lists.h"
#include "tuner/space/family.h"

namespace kerntune {
namespace {

constexpr int kMostDetailedStages = 4;
// Of its own cost, what a stage still costs within its readers.
constexpr double kInlinedShare = 0.5;

constexpr size_t kMostKeptPlacements = 64;

std::vector<float> fusion_features(const Schedule& schedule) {
  double tiles = 1;
  double block = 1;
  double parts = 1;
  for (size_t i = 0; i < schedule.groups.size(); ++i) {
    tiles *= static_cast<double>(schedule.fused->groups[i].tile_count());
    block += static_cast<double>(schedule.groups[i].block);
    parts *= static_cast<double>(schedule.groups[i].parts);
  }
  const auto placed = [](const Group& group) { return static_cast<float>(group.stages.size()); };
  const std::vector<float> sizes = mapped(schedule.groups, placed);
  return {std::accumulate(sizes.begin(), sizes.end(), 0.0F) / 2,
          static_cast<float>(std::ranges::count_if(schedule.stages, &StageSchedule::is_epilogue)),
          doublings(tiles, 3), doublings(block, 3), doublings(parts, 3)};
}

}  // namespace

Estimator::Estimator(const Pipeline& pipeline, const Target& target, const Schedule& baseline,
                     bool may_fuse)
    : target_(target), unit_(one_unit_of(target)), may_fuse_(may_fuse) {
  for (const Stage& stage : pipeline.stages) {
    facts_.emplace_back(pipeline, stage, target);
    baseline_.push_back(estimate_stage(static_cast<int>(baseline_.size()), baseline));
  }
  for (const Estimate& own : baseline_) {
    const auto costs_more = [&](const Estimate& other) { return other.cost > own.cost; };
    detailed_.push_back(std::ranges::count_if(baseline_, costs_more) < kMostDetailedStages &&
                        std::ranges::count(detailed_, true) < kMostDetailedStages);
  }
}

Estimate Estimator::estimate_stage(int index, const Schedule& schedule) {
  const GroupSteps* steps = schedule.fused ? schedule.fused->group_of(index) : nullptr;
  if (steps == nullptr) return family_of(target_).estimate(facts_[index], schedule.stages[index]);
  const Pipeline& pipeline = schedule.fused->pipeline;
  const StageFacts& facts = placed_[schedule.fused]
                                .try_emplace(index, pipeline, pipeline.stages[index], unit_)
                                .first->second;
  Estimate estimate = family_of(target_).estimate(facts, schedule.stages[index]);
  const int64_t units = std::max(target_.threads, target_.limits.compute_units);
  estimate.cost *= static_cast<double>(ceil_div(steps->tile_count() * steps->group.parts, units));
  if (steps->online && std::ranges::count(steps->online->update, index) > 0) {
    estimate.cost *= static_cast<double>(ceil_div(steps->online->blocks, steps->group.parts));
  }
  return estimate;
}

Estimate Estimator::estimate(const Schedule& schedule) {
  if (placed_.size() > kMostKeptPlacements) placed_.clear();
  Estimate whole;
  if (may_fuse_) whole.features = fusion_features(schedule);
  for (int index = 0; index < std::ssize(facts_); ++index) {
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
