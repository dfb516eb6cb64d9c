#include "tuner/pipeline/pipeline_editor.h"

#include <set>

#include "tuner/base/lists.h"

namespace kerntune {

PipelineEditor::PipelineEditor(Pipeline& pipeline) : pipeline_(pipeline) {
  for (const Node& node : kernel().nodes) note_free_axes(node);
}

void PipelineEditor::note_free_axes(const Node& node) {
  std::set<AxisId> axes;
  for (NodeId operand : node.operands) {
    axes.insert(free_axes(operand).begin(), free_axes(operand).end());
  }
  for (AxisId axis : node.axes) {
    if (is_reduction(node.op)) {
      axes.erase(axis);
    } else if (kernel().axes[axis].extent > 1) {
      axes.insert(axis);
    }
  }
  pipeline_.free_axes.emplace_back(axes.begin(), axes.end());
}

NodeId PipelineEditor::add(Node node) {
  note_free_axes(node);
  return add_numbered(pipeline_.kernel.nodes, std::move(node));
}

NodeId PipelineEditor::digits(NodeId high, int64_t base, NodeId low) {
  const NodeId scaled = add({Op::mul, DType::i64, {high, integer(base)}});
  return add({Op::add, DType::i64, {scaled, low}});
}

NodeId PipelineEditor::load(TensorId tensor, std::vector<NodeId> operands) {
  return add({.op = Op::load,
              .type = compute_type(kernel().tensors[tensor].type),
              .operands = std::move(operands),
              .tensor = tensor});
}

NodeId PipelineEditor::copy(NodeId root, std::map<NodeId, NodeId> replacements) {
  for (NodeId id : pipeline_.nodes_under(root)) {
    if (replacements.contains(id)) continue;
    Node node = (*this)[id];
    for (NodeId& operand : node.operands) operand = replacements.at(operand);
    replacements[id] = add(std::move(node));
  }
  return replacements.at(root);
}

AxisId PipelineEditor::add_axis(Axis axis) {
  return add_numbered(pipeline_.kernel.axes, std::move(axis));
}

TensorId PipelineEditor::add_tmp(const std::string& name, DType type,
                                 const std::vector<AxisId>& axes) {
  Tensor tensor{.name = name, .role = TensorRole::tmp, .type = type};
  for (AxisId axis : axes) tensor.shape.push_back(kernel().axes[axis].extent);
  return add_numbered(pipeline_.kernel.tensors, std::move(tensor));
}

TensorId PipelineEditor::add_view(TensorId of, std::vector<int64_t> shape) {
  Tensor view = kernel().tensors[of];
  view.shape = std::move(shape);
  const TensorId id = add_numbered(pipeline_.kernel.tensors, std::move(view));
  pipeline_.views.emplace(id, of);
  return id;
}

}  // namespace kerntune
