#pragma once

#include <map>
#include <vector>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

// The operation that joins two terms of a reduction, and the value that it leaves unchanged.
Op combiner_of(Op reduction);
Node identity_literal(Op reduction, DType type);
bool is_identity(const Node& node, Op reduction);

// Adds to a pipeline's kernel, and keeps its free axes in step. Any addition may move the nodes.
class PipelineEditor {
 public:
  // If it `shares`, equal nodes that it adds are one node.
  explicit PipelineEditor(Pipeline& pipeline, bool shares = false);

  const Pipeline& pipeline() const { return pipeline_; }
  const Kernel& kernel() const { return pipeline_.kernel; }
  const Node& operator[](NodeId id) const { return kernel().nodes[id]; }
  const std::vector<AxisId>& free_axes(NodeId id) const { return pipeline_.free_axes[id]; }

  NodeId add(Node node);
  NodeId integer(int64_t value) { return add({.type = DType::i64, .integer = value}); }
  NodeId real(double value, DType type) { return add({.type = type, .real = value}); }
  // Its type is that of the last operand, or boolean.
  NodeId apply(Op op, std::vector<NodeId> operands);
  NodeId cast(NodeId value, DType type);
  // The value that a reduction's terms leave unchanged.
  NodeId identity(Op reduction, DType type) { return add(identity_literal(reduction, type)); }
  NodeId axis(AxisId id) { return add({.op = Op::axis, .type = DType::i64, .axes = {id}}); }
  // high * base + low
  NodeId digits(NodeId high, int64_t base, NodeId low);
  NodeId load(TensorId tensor, std::vector<NodeId> operands);
  // A copy of all under `root` that shares no node with it, but has the `replacements`.
  NodeId copy(NodeId root, std::map<NodeId, NodeId> replacements = {});
  // A copy with other values in place of some axes.
  NodeId at(NodeId root, const std::map<AxisId, NodeId>& positions);
  // The free axes must stay the same.
  void overwrite(NodeId id, const Node& node) { pipeline_.kernel.nodes[id] = node; }

  AxisId add_axis(Axis axis);
  void note_leading_digit(AxisId digit, AxisId of) { pipeline_.leading_digits[digit] = of; }
  // A `tmp` with an element for each point of the axes.
  TensorId add_tmp(const std::string& name, DType type, const std::vector<AxisId>& axes);
  TensorId add_tmp(const std::string& name, DType type, std::vector<int64_t> shape);
  // Its dimensions also end where the axes do at run time, as a load with `else` needs.
  TensorId add_tmp_like(const std::string& name, DType type, const std::vector<AxisId>& axes);
  // The same bytes in another type and shape.
  TensorId add_view(TensorId of, DType type, std::vector<int64_t> shape);

 private:
  void note_free_axes(const Node& node);

  Pipeline& pipeline_;
  bool shares_;
  std::multimap<std::pair<Op, std::vector<NodeId>>, NodeId> added_;
};

}  // namespace kerntune
