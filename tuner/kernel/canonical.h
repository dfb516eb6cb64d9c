#pragma once

#include <span>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// `draft` with its lists in the canonical order of kernel.h. Its statements refer to `nodes`, not
// to draft.nodes. Nodes and axes that no statement uses are dropped.
Kernel in_canonical_order(const Kernel& draft, std::span<const Node> nodes);

}  // namespace kerntune
