#include "tuner/fusion/expand.h"

#include "tuner/base/lists.h"

namespace kerntune {
namespace {

constexpr int kMostExpandedNodes = 4000;

}  // namespace

NodeId Expander::expand(NodeId root, const std::map<AxisId, NodeId>& axes) {
  std::map<NodeId, NodeId> copies;
  for (const NodeId id : editor_.pipeline().nodes_under(root)) {
    if (++work_ > kMostExpandedNodes)
      throw FusionFault{blamed_, "the formula is too large to fuse"};
    Node node = editor_[id];
    if (node.op == Op::axis && axes.contains(node.axes[0])) {
      copies[id] = axes.at(node.axes[0]);
      continue;
    }
    for (NodeId& operand : node.operands) operand = copies.at(operand);
    const NodeId copy = copies[id] = editor_.add(node);
    const auto stage = stages_.find(node.tensor);
    if (stage == stages_.end() || editor_.kernel().has_else(node)) continue;
    if (!loads_.contains(copy)) {
      loads_[copy] = element(editor_.pipeline().stages[stage->second], node.operands);
    }
    copies[id] = loads_[copy];
  }
  return copies.at(root);
}

NodeId Expander::element(const Stage& stage, const std::vector<NodeId>& indices) {
  const Pipeline& pipeline = editor_.pipeline();
  const std::vector<Dimension> digits = pipeline.digits_of_target(stage);
  std::map<AxisId, NodeId> axes;
  for (size_t i = 0; i < digits.size(); ++i) {
    NodeId rest = indices[i];
    for (int axis = digits[i].last; axis > digits[i].first; --axis) {
      const NodeId base = editor_.integer(pipeline.length(stage, axis));
      axes[stage.axes[axis]] = editor_.apply(Op::mod, {rest, base});
      rest = editor_.apply(Op::floor_div, {rest, base});
    }
    axes[stage.axes[digits[i].first]] = rest;
  }
  return editor_.cast(expand(stage.value, axes), editor_.kernel().tensors[stage.target].type);
}

std::vector<NodeId> own_indices(PipelineEditor& editor, const Stage& stage) {
  return mapped(editor.pipeline().digits_of_target(stage), [&](Dimension digits) {
    NodeId index = editor.axis(stage.axes[digits.first]);
    for (int axis = digits.first + 1; axis <= digits.last; ++axis) {
      index = editor.digits(index, editor.pipeline().length(stage, axis),
                            editor.axis(stage.axes[axis]));
    }
    return index;
  });
}

std::map<TensorId, int> inlined_stages(const Pipeline& pipeline, const Fusion& fusion) {
  std::map<TensorId, int> stages;
  for (int index = 0; index < std::ssize(fusion.inlining); ++index) {
    if (fusion.inlining[index] == Inlining::into_readers)
      stages[pipeline.stages[index].target] = index;
  }
  return stages;
}

}  // namespace kerntune
