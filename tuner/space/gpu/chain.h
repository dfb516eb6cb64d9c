#pragma once

#include "tuner/space/plan.h"

namespace kerntune {

// Puts a plan first for each stage of a group that can share the layout of a product on tensor
// cores. Each warp then has the same rows in all of them, and each thread the same elements, so
// that one product's result reaches the next in registers.
void add_chain_plans(const Pipeline& fused, const Group& group, const Target& target,
                     StageOptions& options);

}  // namespace kerntune
