#include "tuner/schedule/stage.h"

#include <algorithm>
#include <map>
#include <set>

namespace kerntune {
namespace {

// A nested reduction with more results than this, and than its statement, is recomputed in place,
// not stored.
constexpr double kMostStoredResults = 1 << 24;

std::vector<std::vector<AxisId>> find_free_axes(const Kernel& kernel) {
  std::vector<std::vector<AxisId>> free_axes;
  free_axes.reserve(kernel.nodes.size());
  for (const Node& node : kernel.nodes) {
    std::set<AxisId> axes;
    for (NodeId operand : node.operands) {
      axes.insert(free_axes[operand].begin(), free_axes[operand].end());
    }
    for (AxisId axis : node.axes) {
      if (is_reduction(node.op)) {
        axes.erase(axis);
      } else if (kernel.axes[axis].extent > 1) {
        axes.insert(axis);
      }
    }
    free_axes.emplace_back(axes.begin(), axes.end());
  }
  return free_axes;
}

class Splitter {
 public:
  explicit Splitter(const Kernel& kernel) : pipeline_{kernel, {}, find_free_axes(kernel)} {}

  Pipeline run() && {
    for (const Statement& statement : kernel().statements) {
      add_statement(statement);
      ++statement_;
    }
    return std::move(pipeline_);
  }

 private:
  Kernel& kernel() { return pipeline_.kernel; }

  double points(const std::vector<AxisId>& axes) {
    double product = 1;
    for (AxisId axis : axes) product *= static_cast<double>(kernel().axes[axis].extent);
    return product;
  }

  NodeId append(const Node& node, std::vector<AxisId> free_axes) {
    kernel().nodes.push_back(node);
    pipeline_.free_axes.push_back(std::move(free_axes));
    return static_cast<NodeId>(kernel().nodes.size()) - 1;
  }

  // Statements may share nodes, but an `inout` tensor can change between them, and each splits its
  // reductions in its own way.
  NodeId private_copy(NodeId root) {
    std::map<NodeId, NodeId> copies;
    for (NodeId id : pipeline_.nodes_under(root)) {
      Node node = kernel().nodes[id];
      for (NodeId& operand : node.operands) operand = copies.at(operand);
      copies[id] = append(node, pipeline_.free_axes[id]);
    }
    return copies.at(root);
  }

  void add_statement(const Statement& statement) {
    const NodeId value = private_copy(statement.value);
    const std::vector<NodeId> nodes = pipeline_.nodes_under(value);
    std::set<NodeId> nested;  // Within some reduction's term.
    for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
      const Node& node = kernel().nodes[*id];
      if (is_reduction(node.op) || nested.contains(*id)) {
        nested.insert(node.operands.begin(), node.operands.end());
      }
    }
    std::vector<NodeId> reductions = nodes;
    std::erase_if(reductions, [&](NodeId id) { return !is_reduction(kernel().nodes[id].op); });

    // The statement keeps its longest reduction that differs for every output element. One that
    // does not would be computed again for each of them.
    NodeId kept = -1;
    for (NodeId id : reductions) {
      if (nested.contains(id) || points(pipeline_.free_axes[id]) < points(statement.axes)) continue;
      if (kept < 0 || points(kernel().nodes[id].axes) > points(kernel().nodes[kept].axes))
        kept = id;
    }
    const double most_results = std::max(kMostStoredResults, points(statement.axes));
    for (NodeId id : reductions) {
      if (id != kept && points(pipeline_.free_axes[id]) <= most_results) store_reduction(id);
    }
    add_stage(statement.target, statement.axes, value, kept);
  }

  // Gives the reduction a stage of its own, and turns its node into a load of the result.
  void store_reduction(NodeId id) {
    const Node reduction = kernel().nodes[id];
    const std::vector<AxisId> axes = pipeline_.free_axes[id];
    Tensor result{.name = kernel().tensors[kernel().statements[statement_].target].name,
                  .role = TensorRole::tmp,
                  .type = reduction.type};
    Node load{.op = Op::load, .type = reduction.type};
    for (AxisId axis : axes) {
      result.shape.push_back(kernel().axes[axis].extent);
      load.operands.push_back(append({.op = Op::axis, .type = DType::i64, .axes = {axis}}, {axis}));
    }
    load.tensor = static_cast<TensorId>(kernel().tensors.size());
    kernel().tensors.push_back(result);
    const NodeId moved = append(reduction, axes);
    add_stage(load.tensor, axes, moved, moved);
    kernel().nodes[id] = load;
  }

  void add_stage(TensorId target, const std::vector<AxisId>& axes, NodeId value, NodeId kept) {
    Stage stage{.statement = statement_,
                .target = target,
                .axes = axes,
                .output_rank = static_cast<int>(axes.size()),
                .value = value,
                .reduction = kept,
                .body = value};
    if (stage.reduces()) {
      const Node reduction = kernel().nodes[stage.reduction];
      stage.axes.insert(stage.axes.end(), reduction.axes.begin(), reduction.axes.end());
      stage.body = reduction.operands[0];
    }
    std::set<NodeId> seen;
    find_operands(stage, stage.body, seen);
    stage.inlinable = can_inline(stage);
    pipeline_.stages.push_back(std::move(stage));
  }

  void find_operands(Stage& stage, NodeId id, std::set<NodeId>& seen) {
    const Node& node = kernel().nodes[id];
    const size_t axes = pipeline_.free_axes[id].size();
    if (axes == 0 || !seen.insert(id).second) return;
    const bool reused = axes < pipeline_.free_axes[stage.body].size();
    if (node.type != DType::boolean && (node.op == Op::load || (reused && has_load(id)))) {
      stage.operands.push_back(id);
    } else if (!is_reduction(node.op)) {
      for (NodeId operand : node.operands) find_operands(stage, operand, seen);
    }
  }

  bool has_load(NodeId root) {
    return std::ranges::any_of(pipeline_.nodes_under(root),
                               [&](NodeId id) { return kernel().nodes[id].op == Op::load; });
  }

  // An `inout` tensor may have changed by the time a consumer would read it.
  bool can_inline(const Stage& stage) {
    if (stage.reduces() || kernel().tensors[stage.target].role != TensorRole::tmp) return false;
    return std::ranges::none_of(pipeline_.nodes_under(stage.value), [&](NodeId id) {
      const Node& node = kernel().nodes[id];
      return node.op == Op::load && kernel().tensors[node.tensor].role == TensorRole::inout;
    });
  }

  Pipeline pipeline_;
  int statement_ = 0;
};

void collect(const Kernel& kernel, NodeId id, std::set<NodeId>& seen, std::vector<NodeId>& order) {
  if (!seen.insert(id).second) return;
  for (NodeId operand : kernel.nodes[id].operands) collect(kernel, operand, seen, order);
  order.push_back(id);
}

}  // namespace

bool Pipeline::depends(NodeId node, AxisId axis) const {
  return std::ranges::binary_search(free_axes[node], axis);
}

std::vector<NodeId> Pipeline::nodes_under(NodeId root) const {
  std::set<NodeId> seen;
  std::vector<NodeId> order;
  collect(kernel, root, seen, order);
  return order;
}

Pipeline split_into_stages(const Kernel& kernel) { return Splitter(kernel).run(); }

}  // namespace kerntune
