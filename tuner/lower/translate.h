// From a kernel's nodes to a loop nest's expressions.
#pragma once

#include <map>
#include <vector>

#include "tuner/lower/loop_nest.h"
#include "tuner/pipeline/pipeline_editor.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// Where `valid` is false, `value` lies outside the axis, and nothing may be loaded with it.
struct AxisValue {
  Expr value;
  Expr valid;
};
using AxisValues = std::map<AxisId, AxisValue>;

// What all the parts of one lowering share. Each launch of a group has a copy of its own.
struct Lowering {
  const Pipeline& pipeline;
  LoopNest& nest;
  const Target& target;
  std::vector<BufferId> tensor_buffers{};      // Per tensor, unless it is inlined.
  std::map<TensorId, const Stage*> inlined{};  // The stage that defines each inlined tensor.

  // The rest is only for a group.
  std::vector<Expr> counters{};          // Of its loops, as windows number them.
  AxisValues outer_axes{};               // Those that its loops bind.
  Memory tile_memory = Memory::scratch;  // For what a tile has to itself.
  std::optional<Expr> thread{};          // Of a GPU's block.

  Expr origin_of(const Window& window) const;
  // The index that the first element of the tensor's buffer would have if it began at its origin.
  Expr region_offset(TensorId tensor) const;
};

// Nodes in `known` are not translated, but replaced.
Expr translate(const Lowering& lowering, NodeId node, const AxisValues& axes,
               std::map<NodeId, Expr> known = {});

Expr identity_of(ExprPool& exprs, Op reduction, DType type);

// The row-major offset of an element.
Expr flat_index(ExprPool& exprs, const std::vector<Expr>& indices,
                const std::vector<int64_t>& shape);

}  // namespace kerntune
