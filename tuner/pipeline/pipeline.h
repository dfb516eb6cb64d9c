// A Pipeline is a kernel cut into stages, each of which writes one tensor with at most one
// reduction. A stage is the unit that is scheduled. This folder makes the cut, rewrites stages into
// cheaper ones of the same meaning, and tells how their addresses move with their axes.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Of a vector, on any CPU.
inline constexpr int kMostLanes = 16;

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
  std::map<TensorId, TensorId> views{};          // Tensors that are only another shape of an input.
  std::map<AxisId, AxisId> leading_digits{};     // To the written axis that each was split from.

  bool depends(NodeId node, AxisId axis) const;
  int64_t extent(const Stage& stage, int position) const {
    return kernel.axes[stage.axes[position]].extent;
  }
  // `root` and the nodes under it, each once, operands first.
  std::vector<NodeId> nodes_under(NodeId root) const;
};

inline bool can_stream(const Pipeline& pipeline, const Stage& stage) {
  return pipeline.kernel.tensors[stage.target].role == TensorRole::out;
}

Pipeline split_into_stages(const Kernel& kernel);

}  // namespace kerntune
