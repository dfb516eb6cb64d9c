#include "tuner/kernel/evaluate/conditions.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

// None if rounding could decide.
std::optional<bool> outcome_of(const Kernel& kernel, const Node& condition,
                               std::span<const Column* const> operands, const Value& result,
                               size_t lane) {
  if (condition.type == DType::boolean) {
    return result.exact() ? std::optional(result.integer != 0) : std::nullopt;
  }
  if (condition.op == Op::load) {
    const std::vector<int64_t>& shape = kernel.tensors[condition.tensor].shape;
    bool inside = true;
    for (size_t i = 0; i < shape.size(); ++i) {
      const Value& index = lane_of(*operands[i], lane);
      if (!index.exact()) return std::nullopt;
      inside &= index.integer >= 0 && index.integer < shape[i];
    }
    return inside;
  }
  const Value& a = lane_of(*operands[0], lane);
  const Value& b = lane_of(*operands[1], lane);
  const bool is_real = is_float(condition.type);
  const double apart = is_real ? std::abs(a.real - b.real) : gap(a.integer, b.integer);
  if (!(apart > a.error + b.error)) return std::nullopt;
  return is_real ? a.real > b.real : a.integer > b.integer;
}

}  // namespace

std::vector<bool> data_dependence(const Kernel& kernel) {
  std::vector<bool> depends(kernel.nodes.size());
  std::vector<bool> holds_data(kernel.tensors.size());
  for (size_t id = 0; id < holds_data.size(); ++id) {
    const TensorRole role = kernel.tensors[id].role;
    holds_data[id] = role == TensorRole::in || role == TensorRole::inout;
  }
  // A statement's new nodes follow those of the statements before it.
  NodeId next = 0;
  for (const Statement& statement : kernel.statements) {
    for (; next <= statement.value; ++next) {
      const Node& node = kernel.nodes[next];
      depends[next] = (node.op == Op::load && holds_data[node.tensor]) ||
                      std::ranges::any_of(node.operands, [&](NodeId id) { return depends[id]; });
    }
    if (depends[statement.value]) holds_data[statement.target] = true;
  }
  return depends;
}

std::vector<NodeId> conditions_of(const Kernel& kernel) {
  const std::vector<bool> depends = data_dependence(kernel);
  const auto chooses = [&](const Node& node) {
    if (node.op == Op::load) {
      if (node.type == DType::boolean) return kernel.tensors[node.tensor].role == TensorRole::in;
      return kernel.has_else(node) && std::any_of(node.operands.begin(), node.operands.end() - 1,
                                                  [&](NodeId index) { return depends[index]; });
    }
    return is_comparison(node.op) || node.op == Op::logical_and || node.op == Op::logical_or ||
           (node.op == Op::cast && node.type == DType::boolean) || node.op == Op::maximum ||
           node.op == Op::minimum;
  };
  std::vector<NodeId> conditions;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    if (depends[id] && chooses(kernel.nodes[id])) conditions.push_back(id);
  }
  return conditions;
}

void count_outcomes(const Kernel& kernel, const Node& condition,
                    std::span<const Column* const> operands, const Column& results, Tally& tally) {
  tally.all += std::ssize(results);
  for (size_t lane = 0; lane < results.size(); ++lane) {
    if (const auto way = outcome_of(kernel, condition, operands, results[lane], lane)) {
      ++tally.ways[*way ? 1 : 0];
    }
  }
}

}  // namespace kerntune
