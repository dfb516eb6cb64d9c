#pragma once

#include <vector>

#include "tuner/space/plan.h"
#include "tuner/target/target.h"

namespace kerntune {

// Plans for one stage on a GPU, best first. Some may be illegal. The last is the fallback.
std::vector<StagePlan> gpu_stage_plans(const Pipeline& pipeline, const Stage& stage,
                                       const Target& target);

}  // namespace kerntune
