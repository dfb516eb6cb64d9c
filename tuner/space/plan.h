// The knobs as a structure, and the schedule that they stand for.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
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

  int64_t tile = 0;  // Of a group that ends in this stage. 0 is the whole axis.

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

  int64_t prefetch = 0;  // As StageSchedule::prefetches.
  int64_t epilogue = 0;  // 1 makes it the epilogue of the stage before it.
  int64_t at = 0;        // How many stages later its group ends. 0 if it is the last, or in none.
  int64_t online = 0;    // These two are Group's `block` and `parts`.
  int64_t parts = 1;
  bool operator==(const StagePlan&) const = default;
};

using Plan = std::vector<StagePlan>;

// By stage, its plans from the best on. The last is the plainest.
using StageOptions = std::map<int, std::vector<StagePlan>>;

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

Fusion fusion_of(const Pipeline& pipeline, const Plan& plan);
// The reverse: sets all the knobs that fusion_of() reads.
void set_fusion(const Fusion& fusion, const Pipeline& pipeline, Plan& plan);

// The canonical schedule, which may be illegal.
Schedule schedule_of(const Pipeline& pipeline, const Plan& plan, const Target& target);

// The same for many plans of one pipeline, which it fuses only once in each way. Thread-safe.
class Scheduler {
 public:
  // Both must outlive it.
  Scheduler(const Pipeline& pipeline, const Target& target)
      : pipeline_(pipeline), target_(target) {}

  Schedule operator()(const Plan& plan) const;

 private:
  const Pipeline& pipeline_;
  const Target& target_;
  mutable std::mutex mutex_;
  mutable std::map<Fusion, Schedule> fused_;  // Without loops.
};

// The part of the device that works on one tile of a group.
Target one_unit_of(Target target);

}  // namespace kerntune
