#include "tuner/pipeline/conjuncts.h"

namespace kerntune {
namespace {

void add_conjuncts(const PipelineEditor& editor, Conjunct test, std::vector<Conjunct>& all) {
  const Node& node = editor[test.condition];
  if (node.op == Op::logical_not)
    return add_conjuncts(editor, {node.operands[0], !test.truth}, all);
  if (node.op != (test.truth ? Op::logical_and : Op::logical_or)) return all.push_back(test);
  for (const NodeId operand : node.operands) add_conjuncts(editor, {operand, test.truth}, all);
}

}  // namespace

std::vector<Conjunct> conjuncts_of(const PipelineEditor& editor, Conjunct whole) {
  std::vector<Conjunct> all;
  add_conjuncts(editor, whole, all);
  return all;
}

MaskedTerm unmask(const PipelineEditor& editor, const Node& reduction) {
  MaskedTerm term{{}, reduction.operands[0]};
  while (editor[term.value].op == Op::where) {
    const std::vector<NodeId>& parts = editor[term.value].operands;
    const bool truth = is_identity(editor[parts[2]], reduction.op);
    if (!truth && !is_identity(editor[parts[1]], reduction.op)) break;
    add_conjuncts(editor, {parts[0], truth}, term.tests);
    term.value = parts[truth ? 1 : 2];
  }
  return term;
}

NodeId masked_without(PipelineEditor& editor, const Node& reduction, const MaskedTerm& term,
                      size_t left_out) {
  const NodeId identity = editor.identity(reduction.op, reduction.type);
  NodeId value = term.value;
  for (size_t other = 0; other < term.tests.size(); ++other) {
    const auto [condition, truth] = term.tests[other];
    if (other == left_out) continue;
    value =
        editor.apply(Op::where, {condition, truth ? value : identity, truth ? identity : value});
  }
  return value;
}

}  // namespace kerntune
