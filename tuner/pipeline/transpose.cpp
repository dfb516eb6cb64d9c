#include <algorithm>

#include "tuner/base/lists.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

constexpr int64_t kWideAccessElements = 8;
constexpr double kLeastReadsToPayForCopy = 16;

// The one dimension that the axis moves, if it is that dimension's whole index.
std::optional<size_t> dimension_along(const PipelineEditor& editor, const Node& load, AxisId axis) {
  const Tensor& tensor = editor.kernel().tensors[load.tensor];
  std::optional<size_t> found;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (!editor.pipeline().depends(load.operands[i], axis)) continue;
    if (found || editor[load.operands[i]].op != Op::axis ||
        tensor.shape[i] != editor.kernel().axes[axis].extent) {
      return std::nullopt;
    }
    found = i;
  }
  return found;
}

template <typename Item>
void move_to_back(std::vector<Item>& items, size_t position, size_t count) {
  std::rotate(items.begin() + position, items.begin() + position + 1, items.begin() + count);
}

// Adds the copy's statement, and gives the same load from it.
NodeId from_copy(PipelineEditor& editor, Node load, size_t dimension, const std::string& name,
                 std::vector<Statement>& fills) {
  const Tensor source = editor.kernel().tensors[load.tensor];
  const size_t rank = source.shape.size();
  std::vector<AxisId> axes;
  axes.reserve(rank);
  for (size_t i = 0; i < rank; ++i)
    axes.push_back(editor.add_axis({"d" + std::to_string(i), source.shape[i], source.length(i)}));
  const NodeId element =
      editor.load(load.tensor, mapped(axes, [&](AxisId axis) { return editor.axis(axis); }));
  move_to_back(axes, dimension, rank);
  move_to_back(load.operands, dimension, rank);
  load.tensor = editor.add_tmp_like(name, source.type, axes);
  fills.push_back({load.tensor, axes, element});
  return editor.add(std::move(load));
}

}  // namespace

std::optional<Transposition> with_longest_axis_last(PipelineEditor& editor, NodeId reduction,
                                                    const std::string& name) {
  Node sum = editor[reduction];
  const auto extent = [&](AxisId axis) { return editor.kernel().axes[axis].extent; };
  const auto longest = std::ranges::max_element(sum.axes, {}, extent);
  const AxisId axis = *longest;
  const NodeId term = sum.operands[0];
  if (sum.op != Op::sum || editor[term].op != Op::mul || extent(axis) % kWideAccessElements != 0 ||
      editor.kernel().points(sum.axes) == static_cast<double>(extent(axis)) ||
      editor.pipeline().any_run_time_length(sum.axes) ||
      !editor.pipeline().reductions_under(term).empty()) {
    return std::nullopt;
  }
  std::map<NodeId, size_t> moved;
  for (const NodeId id : editor.pipeline().nodes_under(term)) {
    if (editor[id].op != Op::load || !editor.pipeline().depends(id, axis)) continue;
    const std::optional<size_t> dimension = dimension_along(editor, editor[id], axis);
    if (!dimension) return std::nullopt;
    const Tensor& tensor = editor.kernel().tensors[editor[id].tensor];
    if (std::all_of(tensor.shape.begin() + *dimension + 1, tensor.shape.end(),
                    [](int64_t size) { return size == 1; })) {
      continue;
    }
    const double reads = editor.kernel().points(editor.free_axes(term));
    if (reads < kLeastReadsToPayForCopy * static_cast<double>(tensor.elements()))
      return std::nullopt;
    moved[id] = *dimension;
  }
  if (moved.empty()) return std::nullopt;

  Transposition result;
  std::map<NodeId, NodeId> loads;
  for (const auto& [id, dimension] : moved)
    loads[id] = from_copy(editor, editor[id], dimension, name, result.fills);
  move_to_back(sum.axes, longest - sum.axes.begin(), sum.axes.size());
  sum.operands = {editor.copy(term, std::move(loads))};
  result.look_up = editor.add(std::move(sum));
  return result;
}

}  // namespace kerntune
