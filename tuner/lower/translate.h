// From a kernel's nodes to a loop nest's expressions.
#pragma once

#include <map>
#include <vector>

#include "tuner/lower/loop_nest.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// What all the parts of one lowering share.
struct Lowering {
  const Pipeline& pipeline;
  LoopNest& nest;
  const Target& target;
  std::vector<BufferId> tensor_buffers{};      // Per tensor, unless it is inlined.
  std::map<TensorId, const Stage*> inlined{};  // The stage that defines each inlined tensor.
};

// Where `valid` is false, `value` lies past the axis's end, and nothing may be loaded with it.
struct AxisValue {
  Expr value;
  Expr valid;
};
using AxisValues = std::map<AxisId, AxisValue>;

// Nodes in `known` are not translated, but replaced.
Expr translate(const Lowering& lowering, NodeId node, const AxisValues& axes,
               std::map<NodeId, Expr> known = {});

// The operation that joins two terms of a reduction, and the value that it leaves unchanged.
Op combiner_of(Op reduction);
Expr identity_of(ExprPool& exprs, Op reduction, DType type);

// The row-major offset of an element.
Expr flat_index(ExprPool& exprs, const std::vector<Expr>& indices,
                const std::vector<int64_t>& shape);

}  // namespace kerntune
