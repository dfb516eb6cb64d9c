#include "tuner/pipeline/pipeline_editor.h"

#include <cmath>
#include <limits>
#include <set>

#include "tuner/base/lists.h"

namespace kerntune {

Op combiner_of(Op reduction) {
  switch (reduction) {
    case Op::sum: return Op::add;
    case Op::prod: return Op::mul;
    case Op::max: return Op::maximum;
    default: return Op::minimum;
  }
}

Node identity_literal(Op reduction, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto pick = [&](double real, int64_t integer) {
    return is_float(type) ? Node{.type = type, .real = real}
                          : Node{.type = type, .integer = integer};
  };
  switch (reduction) {
    case Op::sum: return pick(0, 0);
    case Op::prod: return pick(1, 1);
    case Op::max: return pick(-kInfinity, range_of(type).low);
    default: return pick(kInfinity, range_of(type).high);
  }
}

bool is_identity(const Node& node, Op reduction) {
  const Node identity = identity_literal(reduction, node.type);
  return node.op == Op::literal && node.real == identity.real && node.integer == identity.integer;
}

PipelineEditor::PipelineEditor(Pipeline& pipeline, bool shares)
    : pipeline_(pipeline), shares_(shares) {
  while (pipeline.free_axes.size() < kernel().nodes.size()) {
    note_free_axes(kernel().nodes[pipeline.free_axes.size()]);
  }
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
  if (shares_) {
    std::pair key(node.op, node.operands);
    for (auto [entry, end] = added_.equal_range(key); entry != end; ++entry) {
      const Node& known = (*this)[entry->second];
      if (known == node && std::signbit(known.real) == std::signbit(node.real))
        return entry->second;
    }
    added_.emplace(std::move(key), static_cast<NodeId>(kernel().nodes.size()));
  }
  note_free_axes(node);
  return add_numbered(pipeline_.kernel.nodes, std::move(node));
}

NodeId PipelineEditor::apply(Op op, std::vector<NodeId> operands) {
  const bool tests = op >= Op::eq && op <= Op::logical_not;
  const DType type = tests ? DType::boolean : (*this)[operands.back()].type;
  return add({op, type, std::move(operands)});
}

NodeId PipelineEditor::cast(NodeId value, DType type) {
  if ((*this)[value].type == type) return value;
  return add({.op = Op::cast, .type = compute_type(type), .operands = {value}, .cast_to = type});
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

NodeId PipelineEditor::at(NodeId root, const std::map<AxisId, NodeId>& positions) {
  std::map<NodeId, NodeId> replacements;
  for (const NodeId id : pipeline_.nodes_under(root)) {
    const Node& node = (*this)[id];
    if (node.op == Op::axis && positions.contains(node.axes[0]))
      replacements[id] = positions.at(node.axes[0]);
  }
  return copy(root, std::move(replacements));
}

AxisId PipelineEditor::add_axis(Axis axis) {
  return add_numbered(pipeline_.kernel.axes, std::move(axis));
}

TensorId PipelineEditor::add_tmp(const std::string& name, DType type,
                                 const std::vector<AxisId>& axes) {
  return add_tmp(name, type, mapped(axes, [&](AxisId axis) { return kernel().axes[axis].extent; }));
}

TensorId PipelineEditor::add_tmp(const std::string& name, DType type, std::vector<int64_t> shape) {
  return add_numbered(pipeline_.kernel.tensors, {name, TensorRole::tmp, type, std::move(shape)});
}

TensorId PipelineEditor::add_tmp_like(const std::string& name, DType type,
                                      const std::vector<AxisId>& axes) {
  const TensorId id = add_tmp(name, type, axes);
  if (pipeline_.any_run_time_length(axes)) {
    pipeline_.kernel.tensors[id].lengths =
        mapped(axes, [&](AxisId axis) { return kernel().axes[axis].length; });
  }
  return id;
}

TensorId PipelineEditor::add_view(TensorId of, DType type, std::vector<int64_t> shape) {
  Tensor view = kernel().tensors[of];
  view.type = type;
  view.shape = std::move(shape);
  const TensorId id = add_numbered(pipeline_.kernel.tensors, std::move(view));
  pipeline_.views.emplace(id, of);
  return id;
}

}  // namespace kerntune
