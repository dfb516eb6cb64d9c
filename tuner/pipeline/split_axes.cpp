#include <algorithm>
#include <set>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// The last output axis is the one to vectorise, so it is not cut into shorter runs than this.
constexpr int64_t kShortestRun = 8;

// The value axis % span // stride, where the stride divides the span, and that the extent.
struct Slice {
  AxisId axis;
  int64_t stride;
  int64_t span;
};

std::map<NodeId, Slice> find_slices(const PipelineEditor& editor, NodeId root) {
  std::map<NodeId, Slice> slices;
  for (NodeId id : editor.pipeline().nodes_under(root)) {
    const Node& node = editor[id];
    if (node.op == Op::axis && !editor.pipeline().any_run_time_length(node.axes))
      slices[id] = {node.axes[0], 1, editor.kernel().axes[node.axes[0]].extent};
    if (node.op != Op::floor_div && node.op != Op::mod) continue;
    const auto whole = slices.find(node.operands[0]);
    const Node& divisor = editor[node.operands[1]];
    if (whole == slices.end() || divisor.op != Op::literal || divisor.integer < 1) continue;
    Slice slice = whole->second;
    const int64_t values = slice.span / slice.stride;
    const int64_t factor = std::min(divisor.integer, values);
    if (values % factor != 0) continue;
    (node.op == Op::mod ? slice.span : slice.stride) = slice.stride * factor;
    slices[id] = slice;
  }
  return slices;
}

class AxisSplitter {
 public:
  AxisSplitter(PipelineEditor& editor, Statement statement)
      : editor_(editor),
        statement_(std::move(statement)),
        slices_(find_slices(editor, statement_.value)) {
    for (const auto& [id, slice] : slices_) {
      cuts_.try_emplace(slice.axis, std::set<int64_t>{1, editor.kernel().axes[slice.axis].extent});
      cut(slice.axis, slice.stride);
      cut(slice.axis, slice.span);
    }
    for (const auto& [axis, cuts] : cuts_) make_digits(axis, cuts);
  }

  Statement run() && {
    std::map<NodeId, NodeId> copies;
    for (NodeId id : editor_.pipeline().nodes_under(statement_.value)) {
      if (const auto slice = slices_.find(id); slice != slices_.end() && is_cut(slice->second)) {
        copies[id] = value_of(slice->second);
        continue;
      }
      Node node = editor_[id];
      for (NodeId& operand : node.operands) operand = copies.at(operand);
      node.axes = expanded(node.axes);
      copies[id] = editor_.add(std::move(node));
    }
    return {statement_.target, expanded(statement_.axes), copies.at(statement_.value)};
  }

 private:
  void cut(AxisId axis, int64_t at) {
    if (!statement_.axes.empty() && axis == statement_.axes.back() && at < kShortestRun) return;
    std::set<int64_t>& cuts = cuts_.at(axis);
    const auto nests = [&](int64_t other) { return other % at == 0 || at % other == 0; };
    if (std::ranges::all_of(cuts, nests)) cuts.insert(at);
  }

  bool is_cut(const Slice& slice) const {
    const std::set<int64_t>& cuts = cuts_.at(slice.axis);
    return cuts.contains(slice.stride) && cuts.contains(slice.span);
  }

  void make_digits(AxisId axis, const std::set<int64_t>& cuts) {
    const Axis whole = editor_.kernel().axes[axis];
    if (cuts.size() <= 2) return digits_[axis].push_back({axis, 1, whole.extent});
    for (auto span = cuts.rbegin(); *span > 1; ++span) {
      const int64_t stride = *std::next(span);
      digits_[axis].push_back({editor_.add_axis({whole.name, *span / stride}), stride, *span});
    }
    editor_.note_leading_digit(digits_[axis].front().axis, axis);
  }

  NodeId value_of(const Slice& slice) {
    std::optional<NodeId> value;
    for (const Slice& digit : digits_.at(slice.axis)) {
      if (digit.stride < slice.stride || digit.span > slice.span) continue;
      const NodeId own = editor_.axis(digit.axis);
      value = value ? editor_.digits(*value, digit.span / digit.stride, own) : own;
    }
    return value ? *value : editor_.integer(0);
  }

  std::vector<AxisId> expanded(const std::vector<AxisId>& axes) {
    std::vector<AxisId> result;
    for (AxisId axis : axes) {
      if (!digits_.contains(axis)) make_digits(axis, {});
      for (const Slice& digit : digits_.at(axis)) result.push_back(digit.axis);
    }
    return result;
  }

  PipelineEditor& editor_;
  Statement statement_;
  std::map<NodeId, Slice> slices_;
  std::map<AxisId, std::set<int64_t>> cuts_;     // Each divides the next.
  std::map<AxisId, std::vector<Slice>> digits_;  // Most significant first, each with its own axis.
};

}  // namespace

Statement split_divided_axes(PipelineEditor& editor, Statement statement) {
  return AxisSplitter(editor, std::move(statement)).run();
}

}  // namespace kerntune
