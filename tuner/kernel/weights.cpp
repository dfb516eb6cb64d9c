#include "tuner/kernel/weights.h"

#include <algorithm>

namespace kerntune {
namespace {

bool scales(Op op) {
  return op == Op::mul || op == Op::div || op == Op::neg || op == Op::cast || op == Op::where ||
         op == Op::load;
}

// The sources, and the nodes that `next` leads to from them by way of nodes that pass `follows`.
template <typename Source, typename Follows>
std::vector<bool> reached_from(const Kernel& kernel, const std::vector<std::vector<NodeId>>& next,
                               Source is_source, Follows follows) {
  std::vector<bool> reached(kernel.nodes.size());
  std::vector<NodeId> pending;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    if (is_source(id)) pending.push_back(id);
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    std::ranges::copy_if(next[id], std::back_inserter(pending), follows);
  }
  return reached;
}

}  // namespace

std::vector<bool> find_weights(const Kernel& kernel) {
  const std::vector<Node>& nodes = kernel.nodes;
  std::vector<NodeId> stored(kernel.tensors.size(), -1);
  for (const Statement& statement : kernel.statements) stored[statement.target] = statement.value;
  std::vector<std::vector<NodeId>> users(nodes.size());
  std::vector<std::vector<NodeId>> inputs(nodes.size());
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    inputs[id] = nodes[id].operands;
    if (nodes[id].op == Op::load && stored[nodes[id].tensor] >= 0)
      inputs[id].push_back(stored[nodes[id].tensor]);
    for (const NodeId input : inputs[id]) users[input].push_back(id);
  }
  const auto is = [&](NodeId id, Op a, Op b) { return nodes[id].op == a || nodes[id].op == b; };
  const auto passes_on = [&](NodeId id) {
    return scales(nodes[id].op) && is_float(nodes[id].type);
  };
  const std::vector<bool> follows_extreme = reached_from(
      kernel, users, [&](NodeId id) { return is(id, Op::max, Op::min); },
      [](NodeId) { return true; });
  std::vector<bool> weights = reached_from(
      kernel, users, [&](NodeId id) { return is(id, Op::exp, Op::exp2) && follows_extreme[id]; },
      passes_on);
  const std::vector<bool> is_summed = reached_from(
      kernel, inputs, [&](NodeId id) { return nodes[id].op == Op::sum; },
      [&](NodeId id) { return weights[id]; });
  for (size_t id = 0; id < nodes.size(); ++id) weights[id] = weights[id] && is_summed[id];
  return weights;
}

}  // namespace kerntune
