// Lists a CPU's register tiles (tiling.cpp), then adds cache blocks and threads (heuristic.cpp).
#pragma once

#include <vector>

#include "tuner/space/cpu/plan.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// Plans for one stage, best first. Some may be illegal, but the last is plain loops.
std::vector<StagePlan> cpu_stage_plans(const StageFacts& facts);

// A group that streams its inputs would wait for memory in its first stage, and leave it idle in
// the others. So the stage that computes most while it reads them asks for those of the next tile.
void add_prefetching(const Pipeline& fused, const Group& group, const Target& target,
                     StageOptions& options);

// For each way to fuse and vectorise, the best tile of each width, with no blocks or threads.
std::vector<std::vector<RankedPlan>> cpu_tilings(const StageFacts& facts);

// The values of a `block` knob for up to `extent` elements: 1, 2, 4, 8, 16, 24, 32, 48, 64, ...
std::vector<int64_t> block_sizes(int64_t extent);

}  // namespace kerntune
