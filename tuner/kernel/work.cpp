#include "tuner/kernel/work.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <vector>

namespace kerntune {
namespace {

// Marks the nodes that feed a stored value other than through an index.
std::vector<bool> value_nodes(const Kernel& kernel) {
  std::vector<bool> is_value(kernel.nodes.size());
  for (const Statement& statement : kernel.statements) is_value[statement.value] = true;
  for (auto id = std::ssize(kernel.nodes) - 1; id >= 0; --id) {
    if (!is_value[id]) continue;
    const Node& node = kernel.nodes[id];
    const size_t indices = node.op == Op::load ? kernel.tensors[node.tensor].shape.size() : 0;
    for (const NodeId operand : std::span(node.operands).subspan(indices)) is_value[operand] = true;
  }
  return is_value;
}

// Whether the statement leaves some of its inout tensor as it is.
bool patches(const Kernel& kernel, const Statement& statement) {
  const Node& value = kernel.nodes[statement.value];
  return value.op == Op::where && std::ranges::any_of(value.operands, [&](NodeId id) {
           return kernel.nodes[id].tensor == statement.target;
         });
}

}  // namespace

// An operation or load counts once for each point of the axes that it reads: a schedule may hoist
// it out of all other loops. Integer work that reads no tensor, such as a mask, is index
// arithmetic.
Work work_of(const Kernel& kernel) {
  const std::vector<bool> is_value = value_nodes(kernel);
  std::vector<bool> is_data(kernel.nodes.size());
  std::vector<std::set<AxisId>> axes_read(kernel.nodes.size());
  std::vector<double> loads(kernel.tensors.size());
  Work work;
  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node& node = kernel.nodes[id];
    std::set<AxisId>& axes = axes_read[id];
    axes.insert(node.axes.begin(), node.axes.end());
    is_data[id] = node.op == Op::load || is_float(node.type);
    for (const NodeId operand : node.operands) {
      axes.insert(axes_read[operand].begin(), axes_read[operand].end());
      if (is_data[operand]) is_data[id] = true;
    }
    if (node.op == Op::load) loads[node.tensor] += kernel.points(axes);
    if (is_value[id] && is_data[id] && node.op >= Op::dot) work.operations += kernel.points(axes);
    if (!is_reduction(node.op)) continue;
    for (const AxisId axis : node.axes) axes.erase(axis);
  }
  for (TensorId id = 0; id < kernel.argument_count(); ++id) {
    const Tensor& tensor = kernel.tensors[id];
    const auto elements = static_cast<double>(tensor.elements());
    const auto statement = std::ranges::find(kernel.statements, id, &Statement::target);
    const bool is_written = statement != kernel.statements.end();
    if (is_written && patches(kernel, *statement)) continue;
    const double read = tensor.role == TensorRole::out ? 0 : std::min(loads[id], elements);
    work.bytes += (read + (is_written ? elements : 0)) * bytes_of(tensor.type);
  }
  return work;
}

// With more products, the roundings would add up to more than a library's error.
std::optional<double> small_exponent(const Kernel& kernel, const Node& node) {
  if (node.op != Op::pow || kernel.nodes[node.operands[1]].op != Op::literal) return std::nullopt;
  const double exponent = kernel.nodes[node.operands[1]].real;
  const bool is_whole = exponent == std::floor(exponent) && exponent >= -2 && exponent <= 8;
  return is_whole || std::abs(exponent) == 0.5 ? std::optional(exponent) : std::nullopt;
}

bool is_costly(const Kernel& kernel, const Node& node) {
  const std::optional<double> exponent = small_exponent(kernel, node);
  return node.op >= Op::exp && node.op <= Op::erf && std::abs(exponent.value_or(0.5)) == 0.5;
}

}  // namespace kerntune
