#include "tuner/kernel/reachable.h"

#include <algorithm>

namespace kerntune {

std::vector<NodeId> reachable_from(NodeId root, std::span<const Node> nodes) {
  std::vector<bool> needed(root + 1);
  needed[root] = true;
  std::vector<NodeId> found;
  for (NodeId id = root; id >= 0; --id) {
    if (!needed[id]) continue;
    found.push_back(id);
    for (const NodeId operand : nodes[id].operands) needed[operand] = true;
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace kerntune
