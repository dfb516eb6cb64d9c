#pragma once

#include <vector>

#include "tuner/space/plan.h"

namespace kerntune {

// Plans for one stage on a CPU, best first. Some may be illegal, but the last is plain loops.
std::vector<StagePlan> cpu_stage_plans(const Pipeline& pipeline, const Stage& stage,
                                       const Target& target);

// The values of a `block` knob for up to `extent` elements: 1, 2, 4, 8, 16, 24, 32, 48, 64 and so
// on.
std::vector<int64_t> block_sizes(int64_t extent);

}  // namespace kerntune
