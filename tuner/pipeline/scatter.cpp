#include <algorithm>

#include "tuner/pipeline/conjuncts.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// Testing fewer rows than this fits a vector or two.
constexpr int64_t kFewestRows = 32;
// One bin may get all the terms, and an f32 would drift over more than these.
constexpr double kMostSingleTerms = 2048;

// Whether `row` is a free axis of the reduction, and `index` picks one of its values for each term.
bool picks_rows(const PipelineEditor& editor, NodeId reduction, NodeId row, NodeId index) {
  if (editor[row].op != Op::axis) return false;
  const AxisId axis = editor[row].axes[0];
  const Pipeline& pipeline = editor.pipeline();
  return pipeline.depends(reduction, axis) && !pipeline.depends(index, axis) &&
         editor.kernel().axes[axis].extent >= kFewestRows &&
         std::ranges::any_of(pipeline.nodes_under(index),
                             [&](NodeId id) { return editor[id].op == Op::load; });
}

// A count, `sum(i < N: I[i] == r)`, or an integer times one, as a masked term. A float times 0 is
// not always 0.
Node with_mask(PipelineEditor& editor, Node reduction) {
  if (reduction.op != Op::sum) return reduction;
  const Node term = editor[reduction.operands[0]];
  const bool is_product = term.op == Op::mul && !is_float(term.type);
  const std::vector<NodeId> factors =
      is_product ? term.operands
                 : std::vector{reduction.operands[0], editor.cast(editor.integer(1), term.type)};
  for (const int side : {0, 1}) {
    const Node mask = editor[factors[side]];
    if (mask.op != Op::cast || editor[mask.operands[0]].type != DType::boolean) continue;
    reduction.operands = {editor.apply(
        Op::where, {mask.operands[0], factors[1 - side], editor.identity(Op::sum, term.type)})};
    break;
  }
  return reduction;
}

}  // namespace

std::optional<Scatter> as_scatter(PipelineEditor& editor, NodeId reduction) {
  const Node node = with_mask(editor, editor[reduction]);
  const MaskedTerm term = unmask(editor, node);
  for (size_t chosen = 0; chosen < term.tests.size(); ++chosen) {
    const Node test = editor[term.tests[chosen].condition];
    if (test.op != (term.tests[chosen].truth ? Op::eq : Op::ne)) continue;
    for (const int side : {0, 1}) {
      if (!picks_rows(editor, reduction, test.operands[side], test.operands[1 - side])) continue;
      NodeId value = masked_without(editor, node, term, chosen);
      if (node.op == Op::sum && node.type == DType::f32 &&
          editor.kernel().points(node.axes) > kMostSingleTerms) {
        value = editor.cast(value, DType::f64);
      }
      return Scatter{.outputs = editor.free_axes(reduction),
                     .reduced = node.axes,
                     .row = editor[test.operands[side]].axes[0],
                     .index = editor.copy(test.operands[1 - side]),
                     .term = editor.copy(value),
                     .op = node.op};
    }
  }
  return std::nullopt;
}

}  // namespace kerntune
