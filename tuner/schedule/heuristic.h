#pragma once

#include <vector>

#include "tuner/schedule/plan.h"
#include "tuner/target/target.h"

namespace kerntune {

// Good, legal plans found with no measurement. The first is the heuristic's choice. The others
// fuse or vectorise a stage differently, which a search would rarely reach one knob at a time.
std::vector<Plan> heuristic_plans(const Pipeline& pipeline, const Target& target);

// The values of a `block` knob for up to `extent` elements: 1, 2, 4, 8, 16, 24, 32, 48, 64 and so
// on.
std::vector<int64_t> block_sizes(int64_t extent);

}  // namespace kerntune
