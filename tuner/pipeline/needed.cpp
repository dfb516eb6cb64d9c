#include <algorithm>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

constexpr NodeId kAlways = -1;

// Whether a stage over those axes can test it before anything else is computed.
bool is_known_early(const PipelineEditor& editor, NodeId condition,
                    const std::vector<AxisId>& axes) {
  const auto is_early = [&](NodeId id) {
    const Node& node = editor[id];
    return node.op == Op::load ? editor.kernel().tensors[node.tensor].role == TensorRole::in
                               : !is_reduction(node.op);
  };
  return std::ranges::includes(axes, editor.free_axes(condition)) &&
         std::ranges::all_of(editor.pipeline().nodes_under(condition), is_early);
}

}  // namespace

NodeId where_needed(PipelineEditor& editor, NodeId value, NodeId reduction) {
  std::map<NodeId, NodeId> uses{{reduction, kAlways}};  // Where each node above it uses it.
  for (const NodeId id : editor.pipeline().nodes_under(value)) {
    const Node node = editor[id];
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const auto found = uses.find(node.operands[position]);
      if (found == uses.end()) continue;
      NodeId own = found->second;
      if (node.op == Op::where && position > 0 &&
          is_known_early(editor, node.operands[0], editor.free_axes(reduction))) {
        const NodeId chosen =
            position == 1 ? node.operands[0] : editor.apply(Op::logical_not, {node.operands[0]});
        own = own == kAlways ? chosen : editor.apply(Op::logical_and, {chosen, own});
      }
      NodeId& all = uses.try_emplace(id, own).first->second;
      if (all == own || all == kAlways) continue;
      all = own == kAlways ? kAlways : editor.apply(Op::logical_or, {all, own});
    }
  }
  return uses.at(value);
}

}  // namespace kerntune
