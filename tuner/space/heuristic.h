#pragma once

#include <vector>

#include "tuner/space/plan.h"
#include "tuner/target/target.h"

namespace kerntune {

// Good, legal plans found with no measurement. The first is the heuristic's choice. The others
// fuse or tile a stage differently, which a search would rarely reach one knob at a time.
// One of them fuses nothing, and without `may_fuse` they all do not.
std::vector<Plan> heuristic_plans(const Pipeline& pipeline, const Target& target,
                                  bool may_fuse = true);

}  // namespace kerntune
