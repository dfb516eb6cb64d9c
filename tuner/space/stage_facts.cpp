#include "tuner/space/stage_facts.h"

#include <algorithm>
#include <set>

#include "tuner/kernel/work.h"

namespace kerntune {
namespace {

// Arithmetic on indices, and tests of them, mostly fold away or leave the loop.
double operations_of(const Kernel& kernel, NodeId id) {
  const Node& node = kernel.nodes[id];
  if (node.op <= Op::load || node.type == DType::i64) return 0;
  if (node.type == DType::boolean && !is_float(kernel.nodes[node.operands[0]].type)) return 0;
  if (node.op == Op::dot && node.cast_to == DType::i16) return 2;
  return is_costly(kernel, node) ? 16 : 1;
}

}  // namespace

StageFacts::StageFacts(const Pipeline& whole, const Stage& own, const Target& device)
    : pipeline(whole),
      stage(own),
      target(device),
      lanes(native_lanes(whole, own, limits.vector_bytes)),
      output(output_addressing(whole, own)) {
  std::set<NodeId> within_operands;
  for (NodeId operand : stage.operands) {
    prepared.push_back(is_prepared(pipeline, stage, {0, static_cast<int>(operands.size())}));
    operands.push_back(addressing_of(pipeline, stage, operand));
    for (NodeId id : pipeline.nodes_under(operand)) within_operands.insert(id);
  }
  const std::vector<NodeId> body = pipeline.nodes_under(stage.body);
  for (NodeId id : body) {
    if (!within_operands.contains(id)) operations += operations_of(pipeline.kernel, id);
  }
  // A reduction's own addition rides along with the last multiplication.
  operations = std::max(operations, 1.0);
  const std::set<NodeId> within_body(body.begin(), body.end());
  for (NodeId id : pipeline.nodes_under(stage.value)) {
    if (pipeline.kernel.nodes[id].op == Op::load && !within_body.contains(id)) {
      epilogue.push_back(addressing_of(pipeline, stage, id));
    }
  }
}

}  // namespace kerntune
