// How a staged operand lies in a GPU's shared memory.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/schedule/schedule.h"

namespace kerntune {

// The widest access that one GPU thread can make.
inline constexpr int kWidestAccessBytes = 16;

struct TileSide {
  Dimension dimension;
  int64_t span = 1;
  int64_t pitch = 0;  // Elements from one position to the next, in shared memory.
};

struct SharedTile {
  NodeId node;  // What it holds: the operand, or for tensor cores its factor.
  DType type;
  std::vector<TileSide> sides;  // In the source's order: its most contiguous dimension is last.
  int64_t elements = 1;         // Of one buffer, with padding.
  int64_t run = 1;              // How many neighbours along the last side a thread copies at once.

  const TileSide& row() const;  // The contiguous side.
  // Whether rows are whole pieces of the widest access, and a power of two of them.
  bool can_swizzle() const;
  int64_t bytes() const { return elements * bytes_of(type); }
  // The number of runs that fill it.
  int64_t runs() const;
};

// Without pitches.
std::vector<TileSide> sides_in_source_order(const Pipeline& pipeline, const Stage& stage,
                                            const StageSchedule& schedule, const Staging& staging);

// The staging's digits must have no gaps.
SharedTile shared_tile_of(const Pipeline& pipeline, const Stage& stage,
                          const StageSchedule& schedule, const Staging& staging);

}  // namespace kerntune
