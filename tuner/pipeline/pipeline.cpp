#include "tuner/pipeline/pipeline.h"

#include <algorithm>
#include <map>
#include <set>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// A nested reduction with more results than this, and than its statement, is recomputed in place,
// not stored.
constexpr double kMostStoredResults = 1 << 24;

class Splitter {
 public:
  explicit Splitter(const Kernel& kernel) : pipeline_{kernel}, editor_(pipeline_) {}

  Pipeline run() && {
    for (const Statement& statement : kernel().statements) {
      add_statement(statement);
      ++statement_;
    }
    return std::move(pipeline_);
  }

 private:
  const Kernel& kernel() const { return pipeline_.kernel; }
  double points(const std::vector<AxisId>& axes) const { return kernel().points(axes); }
  std::string target_name() const {
    return kernel().tensors[kernel().statements[statement_].target].name;
  }

  std::vector<NodeId> reductions_under(NodeId root) const {
    std::vector<NodeId> reductions = pipeline_.nodes_under(root);
    std::erase_if(reductions, [&](NodeId id) { return !is_reduction(editor_[id].op); });
    return reductions;
  }

  // Statements may share nodes, but an `inout` tensor can change between them, and each splits its
  // reductions in its own way. So the result is a copy.
  Statement rewritten(Statement statement) {
    const std::vector<NodeId> reductions = reductions_under(statement.value);
    if (reductions.empty())
      return {statement.target, statement.axes, editor_.copy(statement.value)};
    statement = split_divided_axes(editor_, std::move(statement));
    std::map<NodeId, NodeId> look_ups;
    for (NodeId id : reductions_under(statement.value)) {
      if (const std::optional<Table> table = tabulate(editor_, id, target_name())) {
        add_stage(table->fill.target, table->fill.axes, table->fill.value, table->fill.value);
        look_ups[id] = table->look_up;
      }
    }
    if (!look_ups.empty()) statement.value = editor_.copy(statement.value, std::move(look_ups));
    return statement;
  }

  void add_statement(const Statement& written) {
    const auto [target, axes, value] = rewritten(written);
    const std::vector<NodeId> nodes = pipeline_.nodes_under(value);
    std::set<NodeId> nested;  // Within some reduction's term.
    for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
      const Node& node = editor_[*id];
      if (is_reduction(node.op) || nested.contains(*id)) {
        nested.insert(node.operands.begin(), node.operands.end());
      }
    }
    const std::vector<NodeId> reductions = reductions_under(value);

    // The statement keeps its longest reduction that differs for every output element. One that
    // does not would be computed again for each of them.
    NodeId kept = -1;
    for (NodeId id : reductions) {
      if (nested.contains(id) || points(pipeline_.free_axes[id]) < points(axes)) continue;
      if (kept < 0 || points(editor_[id].axes) > points(editor_[kept].axes)) kept = id;
    }
    const double most_results = std::max(kMostStoredResults, points(axes));
    for (NodeId id : reductions) {
      if (id != kept && points(pipeline_.free_axes[id]) <= most_results) store_reduction(id);
    }
    add_stage(target, axes, value, kept);
  }

  // Gives the reduction a stage of its own, and turns its node into a load of the result.
  void store_reduction(NodeId id) {
    const std::vector<AxisId> axes = pipeline_.free_axes[id];
    const TensorId result = editor_.add_tmp(target_name(), editor_[id].type, axes);
    const NodeId moved = editor_.add(editor_[id]);
    add_stage(result, axes, moved, moved);
    std::vector<NodeId> indices(axes.size());
    std::ranges::transform(axes, indices.begin(), [&](AxisId axis) { return editor_.axis(axis); });
    editor_.overwrite(id, editor_[editor_.load(result, std::move(indices))]);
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
    const Tensor& target = kernel().tensors[stage.target];
    if (stage.rank() != std::ssize(target.shape) || stage.reduces() ||
        target.role != TensorRole::tmp)
      return false;
    return std::ranges::none_of(pipeline_.nodes_under(stage.value), [&](NodeId id) {
      const Node& node = kernel().nodes[id];
      return node.op == Op::load && kernel().tensors[node.tensor].role == TensorRole::inout;
    });
  }

  Pipeline pipeline_;
  PipelineEditor editor_;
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
