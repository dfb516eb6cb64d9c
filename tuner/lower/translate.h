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

  // As they are at run time.
  Expr length_of(AxisId axis) const;
  Expr length_of(TensorId tensor, size_t dimension) const;
  // Of an element in the tensor's buffer. Only arguments are dense for the sizes at hand.
  Expr offset_of(TensorId tensor, const std::vector<Expr>& indices) const;

  Expr origin_of(const Window& window) const;
};

// Nodes in `known` are not translated, but replaced.
Expr translate(const Lowering& lowering, NodeId node, const AxisValues& axes,
               std::map<NodeId, Expr> known = {});

Expr identity_of(ExprPool& exprs, Op reduction, DType type);

}  // namespace kerntune
