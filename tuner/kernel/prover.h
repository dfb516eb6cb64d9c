// Proves inequalities between a kernel's integers for all values of its axes and run-time sizes.
// Intervals cannot, since they forget that `i` runs up to the `T` that it is compared with.
#pragma once

#include <optional>

#include "tuner/kernel/node_table.h"

namespace kerntune {

// A node's value plus a constant, or the constant alone.
struct Offset {
  std::optional<NodeId> node;
  int64_t constant = 0;
};

// False if it does not hold, or if no proof is found.
bool proves_at_most(const NodeTable& nodes, const Kernel& kernel, Offset low, Offset high);

}  // namespace kerntune
