#include "tuner/pipeline/pipeline.h"

#include <algorithm>
#include <map>
#include <set>

#include "tuner/base/lists.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// A nested reduction with more results than this, and than its statement, is recomputed in place,
// not stored.
constexpr double kMostStoredResults = 1 << 24;
// Each adds about ten stages.
constexpr int kMostScans = 32;

class Splitter {
 public:
  Splitter(const Kernel& kernel, Variant variant)
      : pipeline_{kernel}, editor_(pipeline_), wanted_(variant) {
    if (variant.shares) repeats_.emplace(editor_);
  }

  Pipeline run() && {
    for (const Statement& statement : kernel().statements) {
      if (const std::optional<Statement> rest = without_scatters(statement))
        add_split(rewritten(with_sharing(*rest)));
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

  // With the formula of each `tmp` that holds a test for equality, such as a one-hot matrix.
  NodeId with_masks_inlined(NodeId root) {
    const auto is_equality = [&](NodeId id) { return editor_[id].op == Op::eq; };
    std::map<NodeId, NodeId> values;
    for (const NodeId id : pipeline_.nodes_under(root)) {
      const Node load = editor_[id];
      const auto stage = std::ranges::find(pipeline_.stages, load.tensor, &Stage::target);
      if (stage == pipeline_.stages.end() || !stage->inlinable || kernel().has_else(load) ||
          std::ranges::none_of(pipeline_.nodes_under(stage->value), is_equality))
        continue;
      std::map<AxisId, NodeId> positions;
      for (int axis = 0; axis < stage->rank(); ++axis)
        positions[stage->axes[axis]] = load.operands[axis];
      values[id] =
          editor_.cast(editor_.at(stage->value, positions), kernel().tensors[load.tensor].type);
    }
    return values.empty() ? root : editor_.copy(root, std::move(values));
  }

  // Empty if nothing is left of it.
  std::optional<Statement> without_scatters(Statement statement) {
    if (!wanted_.scatters) return statement;
    std::map<NodeId, NodeId> loads;
    for (const NodeId id : pipeline_.reductions_under(statement.value)) {
      const std::vector<AxisId> axes = pipeline_.free_axes[id];
      if (pipeline_.reductions_under(id).size() > 1 ||
          points(axes) > std::max(kMostStoredResults, points(statement.axes))) {
        continue;
      }
      NodeId reduction = id;
      std::optional<Scattering> found = as_scatter(editor_, reduction);
      if (!found) reduction = with_masks_inlined(id);
      if (reduction != id) found = as_scatter(editor_, reduction);
      if (!found || pipeline_.free_axes[reduction] != axes) continue;
      const DType type = editor_[found->scatter.term].type;
      const Tensor& own = kernel().tensors[statement.target];
      const bool is_whole = id == statement.value && axes == statement.axes && own.type == type &&
                            own.role != TensorRole::inout && found->stray < 0;
      const TensorId target =
          is_whole ? statement.target : editor_.add_tmp(target_name(), type, axes);
      add_stage(target, {}, editor_.copy(reduction), -1);
      pipeline_.stages.back().operands.clear();
      pipeline_.stages.back().scatter = found->scatter;
      pipeline_.variant.scatters = true;
      if (is_whole) return std::nullopt;
      const auto indices = mapped(axes, [&](AxisId axis) { return editor_.axis(axis); });
      loads[id] = editor_.cast(editor_.load(target, indices), editor_[id].type);
      if (found->stray < 0) continue;
      const NodeId joined =
          editor_.apply(combiner_of(found->scatter.op), {loads[id], found->stray});
      loads[id] = editor_.apply(Op::where, {found->has_stray, joined, loads[id]});
    }
    if (!loads.empty()) statement.value = editor_.copy(statement.value, std::move(loads));
    return statement;
  }

  Statement with_sharing(Statement statement) {
    if (!repeats_) return statement;
    for (const Statement& fill : repeats_->share(statement, target_name())) {
      add_split(fill);
      pipeline_.stages.back().is_shared = pipeline_.variant.shares = true;
    }
    return statement;
  }

  NodeId with_scans(NodeId value) {
    std::map<NodeId, NodeId> look_ups;
    for (NodeId id : pipeline_.reductions_under(value)) {
      if (scans_ == kMostScans) break;
      const std::optional<Scan> scan = as_scan(editor_, id, wanted_.scan_radix, target_name());
      if (!scan) continue;
      ++scans_;
      for (const Statement& fill : scan->fills) add_split(fill);
      look_ups[id] = scan->look_up;
      pipeline_.variant.scan_radix = wanted_.scan_radix;
    }
    return look_ups.empty() ? value : editor_.copy(value, std::move(look_ups));
  }

  // Statements may share nodes, but an `inout` tensor can change between them, and each splits its
  // reductions in its own way. So the result is a copy.
  Statement rewritten(Statement statement) {
    const std::vector<NodeId> reductions = pipeline_.reductions_under(statement.value);
    if (reductions.empty())
      return {statement.target, statement.axes, editor_.copy(statement.value)};
    if (wanted_.scan_radix > 0) statement.value = with_scans(statement.value);
    if (pipeline_.reductions_under(statement.value).empty()) return statement;
    if (const auto flat =
            wanted_.flattens ? flatten_reductions(editor_, statement.value) : std::nullopt) {
      statement.value = *flat;
      pipeline_.variant.flattens = true;
    }
    statement = split_divided_axes(editor_, std::move(statement));
    std::map<NodeId, NodeId> look_ups;
    for (NodeId id : pipeline_.reductions_under(statement.value)) {
      if (const std::optional<Table> table = tabulate(editor_, id, target_name())) {
        add_stage(table->fill.target, table->fill.axes, table->fill.value, table->fill.value);
        look_ups[id] = table->look_up;
      } else if (const auto winograd =
                     wanted_.winograd > 0
                         ? as_winograd(editor_, id, wanted_.winograd, target_name())
                         : std::nullopt) {
        for (const auto& [fill, unrolled] : winograd->steps) add_transform(fill, unrolled);
        look_ups[id] = winograd->look_up;
        pipeline_.variant.winograd = wanted_.winograd;
      } else if (const auto packed =
                     wanted_.dot ? pack_dot_products(editor_, id, *wanted_.dot) : std::nullopt) {
        look_ups[id] = *packed;
        pipeline_.variant.dot = wanted_.dot;
      } else if (const auto copies = wanted_.transposes
                                         ? with_longest_axis_last(editor_, id, target_name())
                                         : std::nullopt) {
        for (const Statement& fill : copies->fills) add_split(fill);
        look_ups[id] = copies->look_up;
        pipeline_.variant.transposes = true;
      }
    }
    if (!look_ups.empty()) statement.value = editor_.copy(statement.value, std::move(look_ups));
    return statement;
  }

  void add_transform(const Statement& fill, const std::vector<int>& unrolled) {
    add_split(fill);
    if (unrolled.empty()) return;
    Stage& stage = pipeline_.stages.back();
    stage.unrolled = unrolled;
    stage.inlinable = false;
    stage.operands.clear();
  }

  void add_split(const Statement& statement) {
    const auto& [target, axes, value] = statement;
    const std::vector<NodeId> nodes = pipeline_.nodes_under(value);
    std::set<NodeId> nested;  // Within some reduction's term.
    for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
      const Node& node = editor_[*id];
      if (is_reduction(node.op) || nested.contains(*id)) {
        nested.insert(node.operands.begin(), node.operands.end());
      }
    }
    const std::vector<NodeId> reductions = pipeline_.reductions_under(value);

    // The statement keeps its longest reduction that differs for every output element. One that
    // does not would be computed again for each of them.
    NodeId kept = -1;
    for (NodeId id : reductions) {
      if (nested.contains(id) || points(pipeline_.free_axes[id]) < points(axes)) continue;
      if (kept < 0 || points(editor_[id].axes) > points(editor_[kept].axes)) kept = id;
    }
    const double most_results = std::max(kMostStoredResults, points(axes));
    for (NodeId id : reductions) {
      if (id == kept || points(pipeline_.free_axes[id]) > most_results) continue;
      const NodeId needed = where_needed(editor_, value, id);
      store_reduction(id);
      pipeline_.stages.back().needed = needed;
    }
    add_stage(target, axes, value, kept);
    if (kept >= 0) pipeline_.stages.back().needed = where_needed(editor_, value, kept);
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
    stage.operands = operands_of(pipeline_, stage.body);
    stage.inlinable = can_inline(stage);
    Tensor& filled = pipeline_.kernel.tensors[target];
    filled.is_constant = filled.role == TensorRole::tmp && pipeline_.is_constant(value) &&
                         !pipeline_.is_outsized(filled) && !pipeline_.any_run_time_length(axes);
    pipeline_.stages.push_back(std::move(stage));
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
  Variant wanted_;
  std::optional<RepeatedExpressions> repeats_;
  int statement_ = 0;
  int scans_ = 0;
};

void find_operands(const Pipeline& pipeline, NodeId body, NodeId id, std::set<NodeId>& seen,
                   std::vector<NodeId>& operands) {
  const Node& node = pipeline.kernel.nodes[id];
  const size_t axes = pipeline.free_axes[id].size();
  if (axes == 0 || !seen.insert(id).second) return;
  const auto is_load = [&](NodeId part) { return pipeline.kernel.nodes[part].op == Op::load; };
  const bool reused = axes < pipeline.free_axes[body].size();
  if (node.type != DType::boolean &&
      (is_load(id) || (reused && std::ranges::any_of(pipeline.nodes_under(id), is_load)))) {
    operands.push_back(id);
  } else if (!is_reduction(node.op)) {
    for (NodeId operand : node.operands) find_operands(pipeline, body, operand, seen, operands);
  }
}

void collect(const Kernel& kernel, NodeId id, std::set<NodeId>& seen, std::vector<NodeId>& order) {
  if (!seen.insert(id).second) return;
  for (NodeId operand : kernel.nodes[id].operands) collect(kernel, operand, seen, order);
  order.push_back(id);
}

}  // namespace

bool Pipeline::depends(NodeId node, AxisId axis) const {
  return std::ranges::binary_search(free_axes[node], axis);
}

bool Pipeline::is_constant(NodeId node) const {
  return kernel.has_constants() && std::ranges::all_of(nodes_under(node), [&](NodeId id) {
           const Node& part = kernel.nodes[id];
           if (part.op == Op::load) return kernel.tensors[part.tensor].is_constant;
           return part.op != Op::size && !any_run_time_length(part.axes);
         });
}

bool Pipeline::any_run_time_length(const std::vector<AxisId>& axes) const {
  return std::ranges::any_of(axes, [&](AxisId axis) { return has_run_time_length(axis); });
}

bool Pipeline::is_outsized(const Tensor& tensor) const {
  constexpr int64_t kFewestElements = 4 << 20;
  constexpr int64_t kLeastRatio = 8;
  int64_t arguments = 0;
  for (const Tensor& other : kernel.tensors)
    arguments += other.role == TensorRole::tmp ? 0 : other.elements();
  return tensor.elements() > std::max(kFewestElements, kLeastRatio * arguments);
}

std::vector<NodeId> Pipeline::nodes_under(NodeId root) const {
  std::set<NodeId> seen;
  std::vector<NodeId> order;
  collect(kernel, root, seen, order);
  return order;
}

std::vector<NodeId> Pipeline::reductions_under(NodeId root) const {
  std::vector<NodeId> reductions = nodes_under(root);
  std::erase_if(reductions, [&](NodeId id) { return !is_reduction(kernel.nodes[id].op); });
  return reductions;
}

int64_t Pipeline::outputs(const Stage& stage) const {
  int64_t count = 1;
  for (int position = 0; position < stage.output_rank; ++position) count *= extent(stage, position);
  return count;
}

std::vector<int64_t> Pipeline::stored_shape(TensorId tensor) const {
  const auto region = regions.find(tensor);
  return region == regions.end() ? kernel.tensors[tensor].shape
                                 : mapped(region->second, &Window::size);
}

int64_t Pipeline::stored_elements(TensorId tensor) const {
  int64_t count = 1;
  for (const int64_t size : stored_shape(tensor)) count *= size;
  return count;
}

std::vector<Dimension> Pipeline::digits_of_target(const Stage& stage) const {
  std::vector<Dimension> digits;
  int next = 0;
  for (const int64_t size : kernel.tensors[stage.target].shape) {
    const int first = next;
    int64_t covered = length(stage, next++);
    while (covered < size) covered *= length(stage, next++);
    digits.push_back({first, next - 1});
  }
  return digits;
}

std::vector<int64_t> Pipeline::output_strides(const Stage& stage) const {
  if (stage.scatter) return {};
  const std::vector<Dimension> digits = digits_of_target(stage);
  const std::vector<int64_t> shape = stored_shape(stage.target);
  std::vector<int64_t> strides(stage.output_rank);
  int64_t row = 1;
  for (auto dimension = std::ssize(shape) - 1; dimension >= 0; row *= shape[dimension--]) {
    int64_t stride = row;
    for (int axis = digits[dimension].last; axis >= digits[dimension].first; --axis) {
      strides[axis] = stride;
      stride *= length(stage, axis);
    }
  }
  return strides;
}

std::vector<NodeId> operands_of(const Pipeline& pipeline, NodeId body) {
  std::set<NodeId> seen;
  std::vector<NodeId> operands;
  find_operands(pipeline, body, body, seen, operands);
  return operands;
}

Pipeline split_into_stages(const Kernel& kernel, Variant variant) {
  return Splitter(kernel, variant).run();
}

}  // namespace kerntune
