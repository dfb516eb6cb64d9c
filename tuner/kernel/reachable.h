#pragma once

#include <span>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// `root` and every node that it is computed from, each once, operands before their users.
std::vector<NodeId> reachable_from(NodeId root, std::span<const Node> nodes);

}  // namespace kerntune
