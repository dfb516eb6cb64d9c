// The knobs as a structure, and the schedule that they stand for.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// Each field is one knob; docs/schedules.md describes them. Over a fused run, sizes multiply.
struct AxisPlan {
  int64_t fuse = 0;    // 1 joins it to the next axis that is longer than 1.
  int64_t vector = 1;  // Lanes. On a GPU, the most neighbours that a thread takes in a row.
  int64_t upcast = 1;
  int64_t unroll = 1;
  int64_t block = 1;  // The most elements in a cache block. A block holds at least one tile.
  int64_t group = 1;  // The threads that share a reduction axis.
  int64_t order = 0;  // Lower is further out, among the loops over blocks.

  // Only for a CPU.
  int64_t thread = 0;  // 1 spreads an output axis's blocks over the threads.
  int64_t inner = 0;   // As `order`, among the loops within a block.

  // Only for a GPU.
  int64_t local = 1;    // A block's threads along an output axis.
  int64_t lanes = 1;    // How many of them are neighbours in a warp, and interleave their tiles.
  int64_t swizzle = 1;  // The blocks along it that run before any other axis moves.
  int64_t split = 1;    // The blocks that share a reduction axis.

  bool operator==(const AxisPlan&) const = default;
};

inline constexpr int64_t kPackNever = 0;

struct StagePlan {
  int64_t inlined = 0;
  std::vector<AxisPlan> axes;
  std::vector<int64_t> pack;  // Per operand. Its other values depend on the kind of device.
  int64_t buffers = 1;        // Of each operand in shared memory.
  int64_t matrix = 0;         // 1 uses tensor cores.
  int64_t stream = 0;         // As StageSchedule::streams.
  bool operator==(const StagePlan&) const = default;
};

using Plan = std::vector<StagePlan>;

struct RankedPlan {
  StagePlan plan;
  double cycles = 0;
};

// Every knob as its field starts out.
StagePlan neutral_plan(const Stage& stage);

// The plan's dimensions in order, without axes of extent 1.
std::vector<Dimension> dimensions_of(const Pipeline& pipeline, const Stage& stage,
                                     const StagePlan& plan);

// An operand that ignores only one end of a run loses that reuse when the run is fused.
bool keeps_reuse(const Pipeline& pipeline, const Stage& stage, Dimension run);

// The knobs of a dimension with that extent, from those of its axes.
AxisPlan fused_plan(const StagePlan& plan, Dimension dimension, int64_t extent);

// The canonical schedule, which may be illegal.
Schedule schedule_of(const Pipeline& pipeline, const Plan& plan, const Target& target);

}  // namespace kerntune
