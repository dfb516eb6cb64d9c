// For example, with p for the flat position of (y - r) // 2,
//   sum(c, r: where((y - r) % 2 == 0, X[c, (y - r) // 2 else 0], 0) * W[c, r])
// becomes T[r, p] = sum(c: X[c, p else 0] * W[c, r]), and a sum of T over r. The table has one more
// position than X, for all the points that read nothing. Skipping those would lose the NaN that 0
// times an infinite W gives.
#include <algorithm>

#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

using Axes = std::vector<AxisId>;

// Writing and reading the table costs about as much as this many terms.
constexpr double kFewestTerms = 8;
constexpr double kMostWorkLeft = 2.0 / 3;
// A table may always be this large, or else this many times the reduction's results.
constexpr double kSmallTable = 1 << 24;
constexpr double kMostTableRatio = 8;

// A load whose indices from `first` up to `end` divide, perhaps within where(condition, load, v).
struct Read {
  NodeId root;
  Node load;
  std::optional<NodeId> condition{};
  std::optional<NodeId> otherwise{};
  int first = 0;
  int end = 0;
};

Axes without(Axes axes, const Axes& removed) {
  std::erase_if(axes, [&](AxisId axis) { return std::ranges::count(removed, axis) > 0; });
  return axes;
}

bool divides(const PipelineEditor& editor, NodeId index) {
  return std::ranges::any_of(editor.pipeline().nodes_under(index), [&](NodeId id) {
    return editor[id].op == Op::floor_div || editor[id].op == Op::mod;
  });
}

std::optional<Read> read_at(const PipelineEditor& editor, NodeId id) {
  const Node& node = editor[id];
  const bool chooses = node.op == Op::where;
  Read read{id, chooses ? editor[node.operands[1]] : node};
  if (read.load.op != Op::load) return std::nullopt;
  const Tensor& tensor = editor.kernel().tensors[read.load.tensor];
  // A view needs the tensor to be in memory, with a fixed shape.
  if (tensor.role != TensorRole::in || !tensor.lengths.empty()) return std::nullopt;
  if (editor.kernel().has_else(read.load)) read.otherwise = read.load.operands.back();
  if (chooses) {
    if (read.otherwise && *read.otherwise != node.operands[2]) return std::nullopt;
    read.condition = node.operands[0];
    read.otherwise = node.operands[2];
  }
  if (read.otherwise && editor[*read.otherwise].op != Op::literal) return std::nullopt;
  for (int i = 0; i < std::ssize(tensor.shape); ++i) {
    if (!divides(editor, read.load.operands[i])) continue;
    if (read.end == 0) read.first = i;
    read.end = i + 1;
  }
  return read.end > 0 ? std::optional(read) : std::nullopt;
}

class Tabulator {
 public:
  Tabulator(PipelineEditor& editor, NodeId reduction, Read read)
      : editor_(editor),
        reduction_(editor[reduction]),
        results_(editor.kernel().points(editor.free_axes(reduction))),
        read_(std::move(read)),
        shape_(editor.kernel().tensors[read_.load.tensor].shape),
        inner_(reduction_.axes) {
    for (int i = read_.first; i < read_.end; ++i) {
      positions_ *= shape_[i];
      inner_ = without(inner_, editor.free_axes(read_.load.operands[i]));
    }
    if (read_.condition) inner_ = without(inner_, editor.free_axes(*read_.condition));
  }

  // What it adds before it declines stays unused.
  std::optional<Table> run(const std::string& name) {
    if (editor_.kernel().points(inner_) < kFewestTerms) return std::nullopt;
    const AxisId position = editor_.add_axis({"p", positions_ + (read_.otherwise ? 1 : 0)});
    Node partial = reduction_;
    partial.axes = inner_;
    partial.operands = {editor_.copy(partial.operands[0], {{read_.root, element_at(position)}})};
    const NodeId value = editor_.add(partial);

    const Axes rows = without(editor_.free_axes(value), {position});
    Axes axes = rows;
    axes.push_back(position);
    Node outer = reduction_;
    outer.axes = without(outer.axes, inner_);
    if (editor_.kernel().points(axes) >
            kMostWorkLeft * results_ * editor_.kernel().points(outer.axes) ||
        editor_.kernel().points(axes) > std::max(kSmallTable, kMostTableRatio * results_)) {
      return std::nullopt;
    }
    const TensorId table = editor_.add_tmp(name, reduction_.type, axes);
    outer.operands = {look_up(table, rows)};
    return Table{{table, axes, value}, outer.axes.empty() ? outer.operands[0] : editor_.add(outer)};
  }

 private:
  NodeId element_at(AxisId position) {
    std::vector<int64_t> shape = shape_;
    std::vector<NodeId> indices = read_.load.operands;
    indices.resize(shape.size());
    shape.erase(shape.begin() + read_.first + 1, shape.begin() + read_.end);
    indices.erase(indices.begin() + read_.first + 1, indices.begin() + read_.end);
    shape[read_.first] = positions_;
    indices[read_.first] = editor_.axis(position);
    if (read_.otherwise) indices.push_back(*read_.otherwise);
    return editor_.load(editor_.add_view(read_.load.tensor,
                                         editor_.kernel().tensors[read_.load.tensor].type, shape),
                        indices);
  }

  NodeId look_up(TensorId table, const Axes& rows) {
    const auto at = [&](std::vector<NodeId> last) {
      std::vector<NodeId> operands;
      operands.reserve(rows.size() + last.size());
      for (AxisId axis : rows) operands.push_back(editor_.axis(axis));
      operands.insert(operands.end(), last.begin(), last.end());
      return editor_.load(table, std::move(operands));
    };
    std::optional<NodeId> found = read_.condition;
    const auto require = [&](Op comparison, NodeId index, int64_t bound) {
      const NodeId test =
          editor_.add({comparison, DType::boolean, {index, editor_.integer(bound)}});
      found = found ? editor_.add({Op::logical_and, DType::boolean, {*found, test}}) : test;
    };
    NodeId flat = editor_.integer(0);
    for (int i = read_.first; i < read_.end; ++i) {
      const NodeId index = read_.load.operands[i];
      flat = editor_.digits(flat, shape_[i], index);
      require(Op::ge, index, 0);
      require(Op::lt, index, shape_[i]);
    }
    if (!read_.otherwise || !found) return at({flat});
    const NodeId missing = at({editor_.integer(positions_)});
    const NodeId unused = editor_.add({.type = reduction_.type});
    return editor_.add({Op::where, reduction_.type, {*found, at({flat, unused}), missing}});
  }

  PipelineEditor& editor_;
  Node reduction_;
  double results_;
  Read read_;
  std::vector<int64_t> shape_;  // Of the tensor that is read.
  int64_t positions_ = 1;       // In its dimensions whose indices divide.
  Axes inner_;                  // Those of the reduction that do not move these indices.
};

}  // namespace

std::optional<Table> tabulate(PipelineEditor& editor, NodeId reduction, const std::string& name) {
  const std::vector<NodeId> term = editor.pipeline().nodes_under(editor[reduction].operands[0]);
  if (editor.pipeline().reductions_under(reduction).size() > 1) return std::nullopt;
  // The outermost, so that a `where` comes before its load. One attempt bounds the time.
  for (auto id = term.rbegin(); id != term.rend(); ++id) {
    if (std::optional<Read> read = read_at(editor, *id)) {
      return Tabulator(editor, reduction, std::move(*read)).run(name);
    }
  }
  return std::nullopt;
}

}  // namespace kerntune
