// A kernel cut into straight-line scopes, which the evaluator runs on blocks of points.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "tuner/kernel/evaluate/column.h"

namespace kerntune {

struct Scope;

// One node of a scope, with room for its values.
struct Step {
  const Node* node = nullptr;
  // For a reduction, the columns of the body's outer axes.
  std::vector<const Column*> operands;
  // The scope of a reduction's body, or of the statement whose result a load reads.
  Scope* inner = nullptr;
  int cost = 1;
  Column values;
};

// A statement's value or a reduction's body. The bodies of reductions within it are other scopes.
struct Scope {
  struct Binding {
    int64_t extent = 1;
    Column* values = nullptr;  // Null if the scope does not read the axis.
  };

  std::vector<Step> steps;  // Operands first. The last is the result.
  std::vector<Binding> own_axes;
  std::vector<Binding> outer_axes;
  TensorId target = -1;     // For a statement.
  bool multiplies = false;  // Whether it, or a statement that it reads, has a product.

  // About the work for one result, if those remembered by inner scopes are at hand.
  double cost = 0;
  // Results are kept by the row-major position in a statement's own axes or a body's outer ones.
  bool remembers = false;
  std::unordered_map<int64_t, Value> memo;
};

// Scopes point at each other and into the kernel, so a plan stays where it was made.
class EvaluationPlan {
 public:
  explicit EvaluationPlan(const Kernel& kernel);
  EvaluationPlan(const EvaluationPlan&) = delete;
  EvaluationPlan& operator=(const EvaluationPlan&) = delete;

  Scope& definition_of(TensorId tensor) { return *definitions_.at(tensor); }

 private:
  std::vector<NodeId> inputs_of(NodeId id) const;
  Scope& add_scope(NodeId root, const std::vector<AxisId>& own, const std::vector<AxisId>& outer);
  Scope& body_of(NodeId reduction);

  const Kernel& kernel_;
  std::vector<std::vector<AxisId>> free_axes_;  // By node, ascending.
  std::vector<NodeId> axis_nodes_;              // By axis; -1 if it is never read.
  std::deque<Scope> scopes_;
  std::unordered_map<TensorId, Scope*> definitions_;
  std::unordered_map<NodeId, Scope*> bodies_;  // Of the statement being planned.
};

}  // namespace kerntune
