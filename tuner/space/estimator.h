// Describes a schedule's loop nest against the target's limits, without lowering it. A cost model
// learns from the features, and the cost ranks candidates before any is measured.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tuner/search/space.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// The pipeline and the target must outlive it.
class Estimator {
 public:
  // Only the stages that cost most under `baseline`, which is not fused, get all their features.
  Estimator(const Pipeline& pipeline, const Target& target, const Schedule& baseline,
            bool may_fuse);

  // The schedule must be legal. The cost is in cycles.
  Estimate estimate(const Schedule& schedule);

 private:
  Estimate estimate_stage(int index, const Schedule& schedule);

  const Target& target_;
  Target unit_;
  bool may_fuse_;
  // By stage, for the fusions seen lately. Each key keeps its pipeline alive.
  std::map<std::shared_ptr<const FusedPipeline>, std::map<int, StageFacts>> placed_;
  std::vector<StageFacts> facts_;
  std::vector<bool> detailed_;
  std::vector<Estimate> baseline_;
};

Estimate cpu_estimate(const StageFacts& facts, const StageSchedule& schedule);
Estimate gpu_estimate(const StageFacts& facts, const StageSchedule& schedule);

// A feature that moves by 1 when the value changes by that many doublings.
float doublings(double value, double per_unit);

}  // namespace kerntune
