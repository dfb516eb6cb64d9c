#include "tuner/kernel/evaluate/scope.h"

#include <algorithm>
#include <map>
#include <set>

namespace kerntune {
namespace {

// A look-up costs about this much, so cheaper results are computed again.
constexpr double kLookupCost = 48;

int cost_of(const Node& node) {
  if (node.op == Op::load) return 2 + static_cast<int>(node.operands.size());
  if (node.op >= Op::exp && node.op <= Op::erf) return 30;
  if (node.op == Op::div || node.op == Op::floor_div || node.op == Op::mod) return 5;
  return node.op == Op::cast ? 5 : 1;
}

}  // namespace

EvaluationPlan::EvaluationPlan(const Kernel& kernel)
    : kernel_(kernel), axis_nodes_(kernel.axes.size(), -1) {
  for (const Node& node : kernel.nodes) {
    std::set<AxisId> axes;
    for (const NodeId operand : node.operands) {
      axes.insert(free_axes_[operand].begin(), free_axes_[operand].end());
    }
    if (node.op == Op::axis) {
      axes.insert(node.axes[0]);
      axis_nodes_[node.axes[0]] = static_cast<NodeId>(free_axes_.size());
    } else {
      for (const AxisId bound : node.axes) axes.erase(bound);
    }
    free_axes_.emplace_back(axes.begin(), axes.end());
  }
  for (const Statement& statement : kernel.statements) {
    // One node may read an `inout` tensor before its statement here and after it there.
    bodies_.clear();
    Scope& scope = add_scope(statement.value, statement.axes, {});
    scope.target = statement.target;
    scope.remembers = scope.cost > kLookupCost;
    definitions_[statement.target] = &scope;
  }
}

std::vector<NodeId> EvaluationPlan::inputs_of(NodeId id) const {
  if (!is_reduction(kernel_.nodes[id].op)) return kernel_.nodes[id].operands;
  std::vector<NodeId> inputs;
  for (const AxisId axis : free_axes_[id]) inputs.push_back(axis_nodes_[axis]);
  return inputs;
}

Scope& EvaluationPlan::body_of(NodeId reduction) {
  if (const auto known = bodies_.find(reduction); known != bodies_.end()) return *known->second;
  const Node& node = kernel_.nodes[reduction];
  Scope& body = add_scope(node.operands[0], node.axes, free_axes_[reduction]);
  body.cost *= kernel_.points(node.axes);
  body.remembers = body.cost > 4 * kLookupCost && kernel_.points(free_axes_[reduction]) < 0x1p62;
  bodies_[reduction] = &body;
  return body;
}

Scope& EvaluationPlan::add_scope(NodeId root, const std::vector<AxisId>& own,
                                 const std::vector<AxisId>& outer) {
  // Ascending ids put operands first.
  std::map<NodeId, Column*> columns;
  for (std::vector<NodeId> pending{root}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!columns.emplace(id, nullptr).second) continue;
    for (const NodeId input : inputs_of(id)) pending.push_back(input);
  }

  Scope& scope = scopes_.emplace_back();
  scope.steps.reserve(columns.size());
  for (auto& [id, column] : columns) {
    const Node& node = kernel_.nodes[id];
    Step& step = scope.steps.emplace_back(Step{.node = &node, .cost = cost_of(node)});
    column = &step.values;
    for (const NodeId input : inputs_of(id)) step.operands.push_back(columns.at(input));
    if (node.op == Op::literal) step.values = {{node.real, node.integer}};
    if (is_reduction(node.op)) step.inner = &body_of(id);
    if (node.op == Op::load && definitions_.contains(node.tensor)) {
      step.inner = definitions_.at(node.tensor);
    }
    scope.multiplies |= (node.op == Op::mul && is_float(node.type)) ||
                        (node.op == Op::load && step.inner != nullptr && step.inner->multiplies);
    scope.cost += step.cost;
    if (step.inner != nullptr) scope.cost += step.inner->remembers ? kLookupCost : step.inner->cost;
  }

  const auto binding = [&](AxisId axis) {
    const auto column = columns.find(axis_nodes_[axis]);
    return Scope::Binding{kernel_.axes[axis].extent,
                          column == columns.end() ? nullptr : column->second};
  };
  std::ranges::transform(own, std::back_inserter(scope.own_axes), binding);
  std::ranges::transform(outer, std::back_inserter(scope.outer_axes), binding);
  return scope;
}

}  // namespace kerntune
