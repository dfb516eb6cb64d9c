#include "tuner/kernel/canonical.h"

#include <utility>
#include <vector>

#include "tuner/base/lists.h"

namespace kerntune {
namespace {

// Copies each part when a walk through the statements first meets it. Keys depend on this order.
class Renumbering {
 public:
  Renumbering(const Kernel& draft, std::span<const Node> nodes)
      : draft_(draft),
        nodes_(nodes),
        result_{.name = draft.name,
                .repeat = draft.repeat,
                .sizes = draft.sizes,
                .run_time_sizes = draft.run_time_sizes},
        new_tensors_(draft.tensors.size(), kUnseen),
        new_axes_(draft.axes.size(), kUnseen),
        new_nodes_(nodes.size(), kUnseen) {}

  Kernel run() && {
    for (TensorId id = 0; id < std::ssize(draft_.tensors); ++id) {
      if (draft_.tensors[id].role != TensorRole::tmp) copy_tensor(id);
    }
    for (Statement statement : draft_.statements) {
      statement.target = copy_tensor(statement.target);
      for (AxisId& axis : statement.axes) axis = copy_axis(axis);
      statement.value = copy_node(statement.value);
      result_.statements.push_back(std::move(statement));
    }
    return std::move(result_);
  }

 private:
  static constexpr int kUnseen = -1;

  TensorId copy_tensor(TensorId id) {
    TensorId& copy = new_tensors_[id];
    if (copy != kUnseen) return copy;
    Tensor tensor = draft_.tensors[id];
    for (NodeId& length : tensor.lengths) length = copy_length(length);
    return copy = add_numbered(result_.tensors, std::move(tensor));
  }

  AxisId copy_axis(AxisId id) {
    if (new_axes_[id] != kUnseen) return new_axes_[id];
    Axis axis = draft_.axes[id];
    axis.length = copy_length(axis.length);
    return new_axes_[id] = add_numbered(result_.axes, std::move(axis));
  }

  NodeId copy_length(NodeId id) { return id < 0 ? id : copy_node(id); }

  NodeId copy_node(NodeId id) {
    if (new_nodes_[id] != kUnseen) return new_nodes_[id];
    Node node = nodes_[id];
    if (node.op == Op::load) node.tensor = copy_tensor(node.tensor);
    for (AxisId& axis : node.axes) axis = copy_axis(axis);
    for (NodeId& operand : node.operands) operand = copy_node(operand);
    return new_nodes_[id] = add_numbered(result_.nodes, std::move(node));
  }

  const Kernel& draft_;
  std::span<const Node> nodes_;
  Kernel result_;
  std::vector<TensorId> new_tensors_;
  std::vector<AxisId> new_axes_;
  std::vector<NodeId> new_nodes_;
};

}  // namespace

Kernel in_canonical_order(const Kernel& draft, std::span<const Node> nodes) {
  return Renumbering(draft, nodes).run();
}

}  // namespace kerntune
