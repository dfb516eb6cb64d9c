#pragma once

#include <vector>

#include "tuner/space/gpu/plan.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// Plans for one stage on a GPU, best first. Some may be illegal. The last is the fallback.
std::vector<StagePlan> gpu_stage_plans(const StageFacts& facts);

// The best few block tiles with tensor cores and without, best first, for a stage that reuses two
// of its operands. `fused` has only its `fuse` knobs set.
std::vector<RankedPlan> gpu_tilings(const StageFacts& facts, const StagePlan& fused, Reuse reuse);

}  // namespace kerntune
