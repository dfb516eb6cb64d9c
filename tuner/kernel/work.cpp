#include "tuner/kernel/work.h"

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

// An operation counts once for each point of the axes that it reads: a schedule may hoist it out
// of all other loops. Integer work that reads no tensor, such as a mask, is index arithmetic.
double operations_of(const Kernel& kernel) {
  const std::vector<bool> is_value = value_nodes(kernel);
  std::vector<bool> is_data(kernel.nodes.size());
  std::vector<std::set<AxisId>> axes_read(kernel.nodes.size());
  double operations = 0;
  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node& node = kernel.nodes[id];
    std::set<AxisId>& axes = axes_read[id];
    axes.insert(node.axes.begin(), node.axes.end());
    is_data[id] = node.op == Op::load || is_float(node.type);
    for (const NodeId operand : node.operands) {
      axes.insert(axes_read[operand].begin(), axes_read[operand].end());
      if (is_data[operand]) is_data[id] = true;
    }
    if (is_value[id] && is_data[id] && node.op > Op::cast) operations += kernel.points(axes);
    if (!is_reduction(node.op)) continue;
    for (const AxisId axis : node.axes) axes.erase(axis);
  }
  return operations;
}

}  // namespace

Work work_of(const Kernel& kernel) {
  Work work{.operations = operations_of(kernel)};
  for (const Tensor& tensor : std::span(kernel.tensors).first(kernel.argument_count())) {
    work.bytes += static_cast<double>(tensor.bytes()) * (tensor.role == TensorRole::inout ? 2 : 1);
  }
  return work;
}

}  // namespace kerntune
