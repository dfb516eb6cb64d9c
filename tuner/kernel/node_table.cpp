#include "tuner/kernel/node_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/base/hash.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/bounds.h"

namespace kerntune {
namespace {

// The table also holds what the kernel will drop, such as weak literals and folded operands.
constexpr size_t kTableNodesPerKeptNode = 4;

void check_nested_axes(size_t count) {
  if (count <= kMaxNestedAxes) return;
  throw InputError(
      fmt::format("more axes surround one expression than the limit of {}", kMaxNestedAxes));
}

}  // namespace

// Bytes that are equal exactly for equal expressions. An operand is written as its id, unless it
// reads an axis that the expression binds: then it is written out, with that axis renumbered.
class NodeTable::Signature {
 public:
  Signature(const NodeTable& table, const Kernel& kernel) : table_(table), kernel_(kernel) {}

  std::string of(const Node& node, bool weak) && {
    put(weak ? 1 : 0);
    write(node);
    return is_reduction(node.op) ? sha256_hex(bytes_) : std::move(bytes_);
  }

 private:
  // Returns the node's local number. These are negative, so that they differ from every id.
  int64_t write(const Node& node) {
    if (is_reduction(node.op)) {
      for (const AxisId axis : node.axes) {
        bound_.set(axis);
        local_axes_[axis] = --last_number_;
      }
    }
    const auto operands = mapped(node.operands, [&](NodeId id) { return refer(id); });

    put(static_cast<int>(node.op) << 16 | static_cast<int>(node.type) << 8 |
        static_cast<int>(node.cast_to));
    put(node.op == Op::load ? node.tensor : node.integer | std::bit_cast<int64_t>(node.real));
    put(std::ssize(operands) << 32 | std::ssize(node.axes));
    for (const int64_t operand : operands) put(operand);
    for (const AxisId axis : node.axes) {
      put(bound_[axis] ? local_axes_[axis] : axis);
      put(kernel_.axes[axis].extent);
      put(kernel_.axes[axis].length);
    }
    return --last_number_;
  }

  int64_t refer(NodeId id) {
    if ((table_.facts(id).free_axes & bound_).none()) return id;
    if (const auto found = local_nodes_.find(id); found != local_nodes_.end()) return found->second;
    const int64_t number = write(table_[id]);
    local_nodes_.emplace(id, number);
    return number;
  }

  void put(int64_t value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

  const NodeTable& table_;
  const Kernel& kernel_;
  AxisSet bound_;
  std::unordered_map<AxisId, int64_t> local_axes_;
  std::unordered_map<NodeId, int64_t> local_nodes_;
  int64_t last_number_ = 0;
  std::string bytes_;
};

LoopDepth enclose(LoopDepth inner, std::span<const AxisId> axes, const Kernel& kernel) {
  check_nested_axes(inner.axes + axes.size());
  for (const AxisId axis : axes) {
    const int64_t extent = kernel.axes[axis].extent;
    if (extent > kMaxIterations / inner.iterations) {
      throw InputError(fmt::format("these loops run more iterations than the limit of 2^{}",
                                   std::countr_zero(uint64_t{kMaxIterations})));
    }
    inner = {inner.axes + 1, inner.iterations * extent};
  }
  return inner;
}

void check_node_count(size_t count) {
  if (count <= kMaxNodes) return;
  throw InputError(fmt::format("the kernel has more nodes than the limit of {}", kMaxNodes));
}

NodeId NodeTable::add(Node node, bool weak, const Kernel& kernel) {
  NodeFacts facts = facts_of(node, kernel);
  facts.weak = weak;
  check_node_count(nodes_.size() / kTableNodesPerKeptNode);
  const auto [entry, is_new] = by_signature_.try_emplace(Signature(*this, kernel).of(node, weak),
                                                         static_cast<NodeId>(nodes_.size()));
  if (is_new) {
    nodes_.push_back(std::move(node));
    facts_.push_back(facts);
  }
  return entry->second;
}

NodeFacts NodeTable::facts_of(const Node& node, const Kernel& kernel) const {
  NodeFacts facts;
  std::vector<Interval> operand_bounds;
  for (const NodeId id : node.operands) {
    const NodeFacts& operand = facts_[id];
    facts.depth = std::max(facts.depth, operand.depth + 1);
    facts.loops.axes = std::max(facts.loops.axes, operand.loops.axes);
    facts.loops.iterations = std::max(facts.loops.iterations, operand.loops.iterations);
    facts.free_axes |= operand.free_axes;
    facts.size_operations += operand.size_operations;
    operand_bounds.push_back(operand.bounds);
  }
  const bool is_leaf = node.op == Op::literal || node.op == Op::size;
  const bool is_arithmetic =
      node.type == DType::i64 && ((node.op >= Op::neg && node.op <= Op::mod) ||
                                  (node.op >= Op::maximum && node.op <= Op::abs));
  if (!is_leaf) {
    facts.size_operations = 1 + (is_arithmetic ? std::min(facts.size_operations, kMaxSizeOperations)
                                               : kMaxSizeOperations);
  }
  if (facts.depth > kMaxDepth) {
    throw InputError(fmt::format(
        "the expression is deeper than the limit of {} operations; regroup it with brackets",
        kMaxDepth));
  }
  for (const AxisId axis : node.axes) facts.free_axes[axis] = node.op == Op::axis;
  if (is_reduction(node.op)) facts.loops = enclose(facts.loops, node.axes, kernel);
  check_nested_axes(facts.free_axes.count());
  facts.bounds = bounds_of(node, operand_bounds, kernel);
  return facts;
}

}  // namespace kerntune
