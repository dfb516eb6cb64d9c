// The CPU's knobs as a structure, and the schedule that they stand for.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/schedule/schedule.h"

namespace kerntune {

// Each field is one knob; docs/schedules.md describes them. Over a fused run, sizes multiply.
struct AxisPlan {
  int64_t fuse = 0;    // 1 joins it to the next axis that is longer than 1.
  int64_t vector = 1;  // Lanes.
  int64_t upcast = 1;
  int64_t unroll = 1;
  int64_t block = 1;   // The most elements in a cache block. A block holds at least one tile.
  int64_t thread = 0;  // 1 spreads an output axis's blocks over the threads.
  int64_t group = 1;   // The parts that a reduction axis is split into, over the threads.
  int64_t order = 0;   // Lower is further out, among the loops over blocks.
  int64_t inner = 0;   // The same, among the loops within a block.
  bool operator==(const AxisPlan&) const = default;
};

// The values of a `pack` knob.
inline constexpr int64_t kPackNever = 0;
inline constexpr int64_t kPackPanel = 1;  // As late as still lets several tiles share the copy.
inline constexpr int64_t kPackBlock = 2;  // Once for each cache block.
inline constexpr int64_t kPackWhole = 3;  // Once, before anything else.

struct StagePlan {
  int64_t inlined = 0;
  std::vector<AxisPlan> axes;
  std::vector<int64_t> pack;  // Per operand.
  bool operator==(const StagePlan&) const = default;
};

using Plan = std::vector<StagePlan>;

// Every knob at its neutral value: plain loops in the written order.
StagePlan plain_plan(const Pipeline& pipeline, const Stage& stage);

// The plan's dimensions in order, without axes of extent 1.
std::vector<Dimension> dimensions_of(const Pipeline& pipeline, const Stage& stage,
                                     const StagePlan& plan);

// The canonical schedule, which may be illegal. Its nest is: threads, output blocks, reduction
// blocks, the tiles of a block, the reduction within a block, and the tile.
StageSchedule schedule_of(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                          int threads);
Schedule schedule_of(const Pipeline& pipeline, const Plan& plan, int threads);

}  // namespace kerntune
