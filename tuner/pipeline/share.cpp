#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/base/lists.h"
#include "tuner/kernel/work.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// A call with fewer values than this takes no time worth saving.
constexpr double kFewestValues = 64;
constexpr double kLeastReuse = 8;

}  // namespace

RepeatedExpressions::RepeatedExpressions(PipelineEditor& editor) : editor_(editor) {
  for (const Statement& statement : editor.kernel().statements) {
    for (const NodeId call : outermost_calls(statement.value)) {
      std::vector<AxisId> axes;
      uses_[signature_of(call, axes)] +=
          is_reused(statement.value, call) || editor.pipeline().is_constant(call) ? 2 : 1;
    }
  }
}

// Whether a reduction's term takes each of the call's values many times, as a product's factor
// does.
bool RepeatedExpressions::is_reused(NodeId root, NodeId call) const {
  const Pipeline& pipeline = editor_.pipeline();
  const auto values = [&](NodeId id) { return editor_.kernel().points(editor_.free_axes(id)); };
  return std::ranges::any_of(pipeline.nodes_under(root), [&](NodeId id) {
    const Node& node = editor_[id];
    return is_reduction(node.op) && values(node.operands[0]) >= kLeastReuse * values(call) &&
           !std::ranges::includes(editor_.free_axes(id), editor_.free_axes(call)) &&
           std::ranges::count(pipeline.nodes_under(node.operands[0]), call) > 0;
  });
}

// Only those that a stage could hold and be inlined again, and whose table is no larger than a
// tensor.
std::vector<NodeId> RepeatedExpressions::outermost_calls(NodeId root) const {
  const Kernel& kernel = editor_.kernel();
  const std::vector<NodeId> nodes = editor_.pipeline().nodes_under(root);
  std::map<NodeId, int64_t> largest_read;  // Of the elementwise nodes that read no inout tensor.
  for (const NodeId id : nodes) {
    const Node& node = editor_[id];
    const bool is_load = node.op == Op::load;
    if (is_reduction(node.op) ||
        (is_load && kernel.tensors[node.tensor].role == TensorRole::inout) ||
        !std::ranges::all_of(node.operands,
                             [&](NodeId part) { return largest_read.contains(part); })) {
      continue;
    }
    int64_t& elements = largest_read[id] = is_load ? kernel.tensors[node.tensor].elements() : 0;
    for (const NodeId operand : node.operands) elements = std::max(elements, largest_read[operand]);
  }
  std::vector<NodeId> calls;
  std::set<NodeId> reached{root};
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    if (!reached.contains(*id)) continue;
    const Node& node = editor_[*id];
    const double values = kernel.points(editor_.free_axes(*id));
    if (is_costly(kernel, node) && largest_read.contains(*id) && values >= kFewestValues &&
        values <= static_cast<double>(largest_read[*id])) {
      calls.push_back(*id);
    } else {
      reached.insert(node.operands.begin(), node.operands.end());
    }
  }
  return calls;
}

std::string RepeatedExpressions::signature_of(NodeId call, std::vector<AxisId>& axes) const {
  std::string text;
  std::map<NodeId, size_t> numbers;
  for (const NodeId id : editor_.pipeline().nodes_under(call)) {
    const Node& node = editor_[id];
    text += fmt::format(
        "{} {} {} {} {:a} {} {};", name_of(node.op), name_of(node.type), name_of(node.cast_to),
        node.integer, node.real, node.tensor,
        fmt::join(mapped(node.operands, [&](NodeId part) { return numbers.at(part); }), ","));
    numbers.emplace(id, numbers.size());
    if (node.op != Op::axis) continue;
    const Axis& axis = editor_.kernel().axes[axes.emplace_back(node.axes[0])];
    text += fmt::format("{} {};", axis.extent, axis.length);
  }
  return text;
}

std::vector<Statement> RepeatedExpressions::share(Statement& statement, const std::string& name) {
  std::vector<Statement> fills;
  std::map<NodeId, NodeId> loads;
  for (const NodeId call : outermost_calls(statement.value)) {
    std::vector<AxisId> axes;
    const std::string signature = signature_of(call, axes);
    if (uses_[signature] < 2) continue;
    const auto [table, is_new] = tables_.try_emplace(signature);
    if (is_new) {
      table->second = editor_.add_tmp(name, editor_[call].type, axes);
      fills.push_back({table->second, axes, editor_.copy(call)});
    }
    loads[call] =
        editor_.load(table->second, mapped(axes, [&](AxisId axis) { return editor_.axis(axis); }));
  }
  if (!loads.empty()) statement.value = editor_.copy(statement.value, std::move(loads));
  return fills;
}

}  // namespace kerntune
