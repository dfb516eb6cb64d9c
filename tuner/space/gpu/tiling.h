// Lists block tiles for a stage that reuses two of its operands, in the estimator's order.
#pragma once

#include <vector>

#include "tuner/space/plan.h"
#include "tuner/target/target.h"

namespace kerntune {

// The best few with tensor cores and without, best first. `fused` has only its `fuse` knobs set.
// Empty if the stage has no such reuse.
std::vector<StagePlan> gpu_tilings(const Pipeline& pipeline, const Stage& stage,
                                   const StagePlan& fused, const Target& target);

}  // namespace kerntune
