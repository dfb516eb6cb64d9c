#include <algorithm>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// For all levels but the longest, together. Beyond a 7 x 7 window, a stage for the inner results
// costs little, and one long sum would round worse than the nested ones do.
constexpr double kMostOtherTerms = 49;
constexpr double kMostFloatTerms = 1 << 15;

// The check expects no rounding of nested sums that are exact level by level. One long sum of the
// same terms may round, if they have few bits or are very many.
bool may_lose_exactness(const PipelineEditor& editor, const Node& flat) {
  if (!is_float(flat.type) || flat.op == Op::max || flat.op == Op::min) return false;
  const auto is_wide = [&](NodeId id) {
    return editor[id].op == Op::load &&
           editor.kernel().tensors[editor[id].tensor].type == flat.type;
  };
  return flat.op == Op::prod || editor.kernel().points(flat.axes) > kMostFloatTerms ||
         std::ranges::none_of(editor.pipeline().nodes_under(flat.operands[0]), is_wide);
}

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
  if (outer.axes.size() == own_axes || may_lose_exactness(editor, outer)) return std::nullopt;
  return outer;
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
