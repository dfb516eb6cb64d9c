// A Pipeline is a kernel cut into stages, each of which writes one tensor with at most one
// reduction. A stage is the unit that is scheduled. This folder makes the cut, rewrites stages into
// cheaper ones of the same meaning, and tells how their addresses move with their axes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Of a vector, on any CPU.
inline constexpr int kMostLanes = 16;

// The rewrites that a schedule names, since they add stages; see rewrites.h.
struct Variant {
  int scan_radix = 0;          // From 2 up, reductions under prefix masks become scans.
  bool shares = false;         // A costly expression that is written several times becomes a stage.
  bool scatters = false;       // A reduction whose terms each name their result becomes a scatter.
  bool flattens = false;       // Nested reductions become one.
  std::optional<DType> dot{};  // Integer products are packed for a DotUnit with this first factor.
  int winograd = 0;         // 2 or 4: the side of the tiles in which a 3x3 convolution is computed.
  bool transposes = false;  // Factors are copied with their longest reduced axis last.
  bool operator==(const Variant&) const = default;
};

// The positions from an origin on that one tile covers. The origin is `offset`, plus a multiple of
// the counter of each loop around the tile. It may reach past either end of its axis.
struct Window {
  int64_t size = 1;
  int64_t offset = 0;
  std::map<int, int64_t> steps{};  // By loop.
  bool operator==(const Window&) const = default;
};

// A reduction in which each term goes to one position of the output axis `row`, if it has that.
struct Scatter {
  std::vector<AxisId> outputs;
  std::vector<AxisId> reduced;
  AxisId row;
  NodeId index;
  NodeId term;
  Op op;
};

// Fills one tensor, with at most one scheduled reduction.
struct Stage {
  int statement = 0;  // The statement that it computes, or computes a part of.
  TensorId target = -1;
  // Those that cover the target in row-major order, then the reduction's. Schedules use these
  // positions.
  std::vector<AxisId> axes;
  int output_rank = 0;
  NodeId value = -1;      // What is stored.
  NodeId reduction = -1;  // A node within `value`, or -1.
  NodeId body = -1;       // The reduction's term, or else `value`.
  // The parts of `body` that can be packed: loads, and the largest expressions that ignore an axis.
  std::vector<NodeId> operands;
  bool inlinable = false;
  bool is_shared = false;  // Whether the formula has it written out in each of its readers.
  NodeId needed = -1;      // Where this condition is false, nothing uses the reduction's result.
  // A stage that is placed in a group computes one window of each axis, and has no launch.
  bool placed = false;
  std::vector<Window> windows{};
  // A scatter has one way to run. So it has no axes to schedule, and `value` only shows its reads.
  std::optional<Scatter> scatter{};
  // The axes that choose among a transform's formulas. It is fast only if these are unrolled, and
  // so has no knobs.
  std::vector<int> unrolled{};

  bool reduces() const { return reduction >= 0; }
  int rank() const { return static_cast<int>(axes.size()); }
};

// One of a stage's axes, or a run of neighbours fused into one: positions `first` to `last`.
struct Dimension {
  int first = 0;
  int last = 0;
  auto operator<=>(const Dimension&) const = default;
};

// Stages in the order they run. A statement's other reductions, side by side or nested, become
// stages before its own, so that each gets a schedule.
struct Pipeline {
  // The kernel plus a `tmp` for each such reduction, whose node becomes a load of it. Only the
  // nodes under a stage's `value` count, and operands no longer precede their users.
  Kernel kernel;
  std::vector<Stage> stages{};
  std::vector<std::vector<AxisId>> free_axes{};  // Per node, ascending: those its value depends on.
  std::map<TensorId, TensorId> views{};  // Tensors that are only another shape or type of an input.
  std::map<AxisId, AxisId> leading_digits{};  // To the written axis that each was split from.

  std::map<TensorId, std::vector<Window>> regions{};  // Of those that only a tile's part of exists.
  Variant variant{};  // Only the rewrites that found something to do.

  bool depends(NodeId node, AxisId axis) const;
  // Whether the prepare step can compute it. A `tmp` counts as constant if its stage is.
  bool is_constant(NodeId node) const;
  // Far larger than all the arguments, as attention's scores are. Storing it is worth avoiding.
  bool is_outsized(const Tensor& tensor) const;
  bool is_prepared(const Stage& stage) const { return kernel.tensors[stage.target].is_constant; }
  // Of the whole axis, and of what the stage's own loops cover.
  int64_t length(const Stage& stage, int position) const {
    return kernel.axes[stage.axes[position]].extent;
  }
  int64_t extent(const Stage& stage, int position) const {
    return stage.placed ? stage.windows[position].size : length(stage, position);
  }
  bool has_run_time_length(AxisId axis) const { return kernel.axes[axis].length >= 0; }
  bool has_run_time_length(const Stage& stage, int position) const {
    return has_run_time_length(stage.axes[position]);
  }
  bool any_run_time_length(const std::vector<AxisId>& axes) const;
  int64_t outputs(const Stage& stage) const;
  // The tensor's shape in memory, and its size there.
  std::vector<int64_t> stored_shape(TensorId tensor) const;
  int64_t stored_elements(TensorId tensor) const;
  // For each dimension of the stage's target, the output axes that are its digits.
  std::vector<Dimension> digits_of_target(const Stage& stage) const;
  // In memory, for each output axis.
  std::vector<int64_t> output_strides(const Stage& stage) const;
  // `root` and the nodes under it, each once, operands first.
  std::vector<NodeId> nodes_under(NodeId root) const;
  std::vector<NodeId> reductions_under(NodeId root) const;
};

inline bool can_stream(const Pipeline& pipeline, const Stage& stage) {
  return pipeline.kernel.tensors[stage.target].role == TensorRole::out;
}

// The operands of a stage with that body.
std::vector<NodeId> operands_of(const Pipeline& pipeline, NodeId body);

inline constexpr int kLargestScanRadix = 64;

Pipeline split_into_stages(const Kernel& kernel, Variant variant = {});

}  // namespace kerntune
