// Describes a schedule's loop nest against the target's limits, without lowering it. A cost model
// learns from the features, and the cost ranks candidates before any is measured.
#pragma once

#include <vector>

#include "tuner/search/space.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// The pipeline and the target must outlive it.
class Estimator {
 public:
  // Only the stages that cost most under `baseline` get all their features.
  Estimator(const Pipeline& pipeline, const Target& target, const Schedule& baseline);

  // The schedule must be legal. The cost is in cycles.
  Estimate estimate(const Schedule& schedule) const;

 private:
  Estimate estimate_stage(size_t index, const Schedule& schedule) const;

  std::vector<StageFacts> facts_;
  std::vector<bool> detailed_;
  std::vector<Estimate> baseline_;
};

Estimate cpu_estimate(const StageFacts& facts, const StageSchedule& schedule);
Estimate gpu_estimate(const StageFacts& facts, const StageSchedule& schedule);

// A feature that moves by 1 when the value changes by that many doublings.
float doublings(double value, double per_unit);

}  // namespace kerntune
