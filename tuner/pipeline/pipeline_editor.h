#pragma once

#include <map>
#include <vector>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

// Adds to a pipeline's kernel, and keeps its free axes in step. Any addition may move the nodes.
class PipelineEditor {
 public:
  explicit PipelineEditor(Pipeline& pipeline);

  const Pipeline& pipeline() const { return pipeline_; }
  const Kernel& kernel() const { return pipeline_.kernel; }
  const Node& operator[](NodeId id) const { return kernel().nodes[id]; }
  const std::vector<AxisId>& free_axes(NodeId id) const { return pipeline_.free_axes[id]; }

  NodeId add(Node node);
  NodeId integer(int64_t value) { return add({.type = DType::i64, .integer = value}); }
  NodeId axis(AxisId id) { return add({.op = Op::axis, .type = DType::i64, .axes = {id}}); }
  // high * base + low
  NodeId digits(NodeId high, int64_t base, NodeId low);
  NodeId load(TensorId tensor, std::vector<NodeId> operands);
  // A copy of all under `root` that shares no node with it, but has the `replacements`.
  NodeId copy(NodeId root, std::map<NodeId, NodeId> replacements = {});
  // The free axes must stay the same.
  void overwrite(NodeId id, const Node& node) { pipeline_.kernel.nodes[id] = node; }

  AxisId add_axis(Axis axis);
  void note_leading_digit(AxisId digit, AxisId of) { pipeline_.leading_digits[digit] = of; }
  // A `tmp` with an element for each point of the axes.
  TensorId add_tmp(const std::string& name, DType type, const std::vector<AxisId>& axes);
  // The same elements in another shape.
  TensorId add_view(TensorId of, std::vector<int64_t> shape);

 private:
  void note_free_axes(const Node& node);

  Pipeline& pipeline_;
};

}  // namespace kerntune
