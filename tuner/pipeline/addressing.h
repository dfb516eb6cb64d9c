// How a stage's addresses move with its axes. It guides choices only: results never depend on it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

struct Addressing {
  // Per axis of the stage, in elements. Empty where the address is not affine in the axis.
  std::vector<std::optional<int64_t>> strides;
  std::vector<int64_t> extents;
  std::vector<bool> guarded;   // Per axis: whether it takes part in a bounds test.
  std::vector<bool> divided;   // Per axis: whether it takes part in a `//`.
  std::vector<bool> varies;    // Per axis: whether its extent is given at run time.
  std::vector<bool> is_value;  // Per axis: whether it changes the result, but no address.
  int bytes = 4;               // Of one element in memory.
  int operations = 0;          // Conversions and arithmetic on top of the load.

  // Empty also if the fused axes do not lie evenly in memory.
  std::optional<int64_t> stride(Dimension dimension) const;
  bool moves_with(Dimension dimension) const { return stride(dimension) != 0; }
  bool is_guarded(Dimension dimension) const;
  // Its last axis, leaving out those at the end that only pick a part of what is loaded.
  int last_addressing(Dimension dimension) const;
  // Whether addresses along it are linear and free of tests.
  bool is_even(Dimension dimension) const { return stride(dimension) && !is_guarded(dimension); }
  // The largest divisor of `run` at a multiple of which every row along the dimension starts.
  int64_t aligned_run(Dimension dimension, int64_t run) const;
  // Whether vectors at consecutive positions can be transposed, which needs them to share a mask.
  bool has_columns(Dimension dimension) const {
    return stride(dimension) == 1 && !is_guarded(dimension);
  }
  // Roughly how far a warp's accesses spread, per thread, if it runs along the dimension. Infinite
  // for a dimension that does not move the address.
  double scatter(Dimension dimension) const;
};

// For an expression with several loads, each axis has the stride of the one that moves most.
Addressing addressing_of(const Pipeline& pipeline, const Stage& stage, NodeId node);
Addressing output_addressing(const Pipeline& pipeline, const Stage& stage);

// The most rows of that width that a vector along fused axes can reach into.
inline int64_t rows_in_vector(int64_t lanes, int64_t width) { return (lanes - 2) / width + 2; }
// Whether loading those rows one by one, with `stride` between their elements, beats a gather.
inline bool loads_by_rows(int64_t lanes, int64_t width, int64_t stride) {
  return lanes >= 8 && (stride == 1 || stride == 2) &&
         rows_in_vector(lanes, width) * stride <= lanes / 2;
}

// The lanes that fill a vector of `vector_bytes` with the stage's widest values.
int native_lanes(const Pipeline& pipeline, const Stage& stage, int vector_bytes);

}  // namespace kerntune
