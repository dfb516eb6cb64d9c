#include <algorithm>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// For all levels but the longest, together. Beyond a 7 x 7 window, a stage for the inner results
// costs little, and one long sum would round worse than the nested ones do.
constexpr double kMostOtherTerms = 49;

std::optional<Node> joined(const PipelineEditor& editor, Node outer) {
  const Kernel& kernel = editor.kernel();
  const size_t own_axes = outer.axes.size();
  double longest = kernel.points(outer.axes);
  while (true) {
    const NodeId id = outer.operands[0];
    const Node& inner = editor[id];
    const auto varies = [&](AxisId axis) { return editor.pipeline().depends(id, axis); };
    if (inner.op != outer.op || inner.type != outer.type ||
        !std::ranges::all_of(outer.axes, varies))
      break;
    longest = std::max(longest, kernel.points(inner.axes));
    if (kernel.points(outer.axes) * kernel.points(inner.axes) > kMostOtherTerms * longest) break;
    outer.axes.insert(outer.axes.end(), inner.axes.begin(), inner.axes.end());
    outer.operands = inner.operands;
  }
  return outer.axes.size() > own_axes ? std::optional(outer) : std::nullopt;
}

}  // namespace

std::optional<NodeId> flatten_reductions(PipelineEditor& editor, NodeId root) {
  const std::vector<NodeId> nodes = editor.pipeline().nodes_under(root);
  std::map<NodeId, NodeId> flat;
  for (const NodeId id : nodes) {
    if (!is_reduction(editor[id].op)) continue;
    if (std::optional<Node> node = joined(editor, editor[id]))
      flat[id] = editor.add(std::move(*node));
  }
  if (flat.empty()) return std::nullopt;
  return editor.copy(root, std::move(flat));
}

}  // namespace kerntune
