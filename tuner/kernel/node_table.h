#pragma once

#include <bitset>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/base/interval.h"
#include "tuner/kernel/kernel.h"
#include "tuner/kernel/limits.h"

namespace kerntune {

using AxisSet = std::bitset<kMaxAxes>;

// The loops that an expression holds inside itself, along its deepest and its longest nest.
struct LoopDepth {
  int axes = 0;
  int64_t iterations = 1;
};

// `inner` inside loops over `axes`. Throws InputError past kMaxNestedAxes or kMaxIterations.
LoopDepth enclose(LoopDepth inner, std::span<const AxisId> axes, const Kernel& kernel);

// What is known of a node without visiting its operands again.
struct NodeFacts {
  // A literal, or a `where` of weak values, whose type is still to be chosen. Until then it is
  // held as f64 or i64.
  bool weak = false;
  int depth = 1;
  LoopDepth loops;
  Interval bounds;
  // Written out in full, if it is integer arithmetic on sizes and literals. Otherwise, or if it
  // would be larger, kMaxSizeOperations + 1.
  int size_operations = 0;
  AxisSet free_axes;  // Those it reads and does not bind.
};

// KernelBuilder's growing list of nodes. Equal expressions get one id, even reductions that differ
// in which axes they bind. add() invalidates the references that the accessors return.
class NodeTable {
 public:
  // `kernel` supplies the tensors and axes. Throws InputError past a limit.
  NodeId add(Node node, bool weak, const Kernel& kernel);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const NodeFacts& facts(NodeId id) const { return facts_[id]; }
  std::span<const Node> all() const { return nodes_; }

 private:
  class Signature;

  NodeFacts facts_of(const Node& node, const Kernel& kernel) const;

  std::vector<Node> nodes_;
  std::vector<NodeFacts> facts_;
  std::unordered_map<std::string, NodeId> by_signature_;
};

// Throws InputError if `count` is above kMaxNodes.
void check_node_count(size_t count);

}  // namespace kerntune
