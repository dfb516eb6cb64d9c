// The schedule that a GPU's knobs stand for.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "tuner/space/plan.h"
#include "tuner/target/matrix_unit.h"

namespace kerntune {

// The values of a GPU's `pack` knob, besides kPackNever.
inline constexpr int64_t kPackAsStored = 1;
inline constexpr int64_t kPackTransposed = 2;  // Along its last output dimension in the block.
inline constexpr int64_t kPackSwizzled = 3;    // As stored, and swizzled if it can be.

// The target's warp, but at least the threads whose f32 accesses fill a line of 128 bytes.
inline int64_t warp_of(const DeviceLimits& limits) {
  return std::bit_floor<unsigned>(std::max(32, limits.warp_threads));
}

// The two output dimensions along which two of a reduction's operands are reused, in the written
// order.
struct Reuse {
  Dimension rows;
  Dimension columns;
};
std::optional<Reuse> reuse_of(const Pipeline& pipeline, const Stage& stage,
                              const std::vector<Dimension>& dimensions);

// The dimension along which neighbouring threads touch neighbouring memory, for the largest of what
// the stage reads directly or writes. `dimensions` is not empty.
Dimension coalesced_dimension(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const std::vector<Dimension>& dimensions);

// The canonical schedule, which may be illegal. Its nest is: the grid, a block's threads, reduction
// blocks, the copies to shared memory, the reduction within a block, and the tile.
StageSchedule gpu_schedule_of(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const Target& target);

}  // namespace kerntune
