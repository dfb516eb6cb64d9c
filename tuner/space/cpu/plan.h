// The schedule that a CPU's knobs stand for.
#pragma once

#include "tuner/space/plan.h"

namespace kerntune {

// The values of a CPU's `pack` knob, besides kPackNever.
inline constexpr int64_t kPackPanel = 1;  // As late as still lets several tiles share the copy.
inline constexpr int64_t kPackBlock = 2;  // Once for each cache block.
inline constexpr int64_t kPackWhole = 3;  // Once, before anything else.

// Plain loops in the written order.
StagePlan plain_plan(const Pipeline& pipeline, const Stage& stage);

// The canonical schedule, which may be illegal. Its nest is: threads, output blocks, reduction
// blocks, the tiles of a block, the reduction within a block, and the tile.
StageSchedule cpu_schedule_of(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const Target& target);

}  // namespace kerntune
