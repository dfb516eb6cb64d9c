#include <algorithm>
#include <limits>

#include "tuner/base/lists.h"
#include "tuner/pipeline/affine.h"
#include "tuner/pipeline/conjuncts.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// Testing fewer rows than this fits a vector or two.
constexpr int64_t kFewestRows = 32;
// One bin may get all the terms, and an f32 would drift over more than these.
constexpr double kMostSingleTerms = 2048;
// An f32 holds every integer up to twice this.
constexpr int64_t kLargestRow = 1 << 23;

// A condition that can have its `truth` in only one row.
struct Pick {
  Conjunct test;
  AxisId row;
  NodeId index;
  bool is_exact;  // Whether it always has it there.
};

class PickFinder {
 public:
  PickFinder(PipelineEditor& editor, NodeId reduction) : editor_(editor), reduction_(reduction) {}

  std::optional<Pick> at(NodeId id) {
    const Node node = editor_[id];
    if (node.op == Op::logical_and) return bin(id);
    if (node.op != Op::eq && node.op != Op::ne) return std::nullopt;
    for (const int side : {0, 1}) {
      const NodeId data = node.operands[1 - side];
      if (const std::optional<Row> row = row_against(node.operands[side], data)) {
        return Pick{{id, node.op == Op::eq},
                    row->axis,
                    index_of(data, *row),
                    !is_float(editor_[data].type) && row->offset == 0};
      }
    }
    return std::nullopt;
  }

 private:
  struct Row {
    AxisId axis;
    int64_t offset;
  };

  // If `id` is a free axis of the reduction plus a constant, and `data` is loaded for each term.
  std::optional<Row> row_against(NodeId id, NodeId data) const {
    const Pipeline& pipeline = editor_.pipeline();
    const bool is_real = editor_[id].op == Op::cast && editor_[id].cast_to == editor_[id].type &&
                         is_float(editor_[id].type);
    const std::optional<Affine> form = affine_of(pipeline, is_real ? editor_[id].operands[0] : id);
    if (!form || form->slopes.size() != 1 || form->slopes.begin()->second != 1) return std::nullopt;
    const AxisId axis = form->slopes.begin()->first;
    const int64_t extent = editor_.kernel().axes[axis].extent;
    const auto is_load = [&](NodeId part) { return editor_[part].op == Op::load; };
    if (!pipeline.depends(reduction_, axis) || pipeline.depends(data, axis) ||
        extent < kFewestRows || (is_real && extent + std::abs(form->constant) > kLargestRow) ||
        std::ranges::none_of(pipeline.nodes_under(data), is_load))
      return std::nullopt;
    return Row{axis, form->constant};
  }

  NodeId index_of(NodeId data, Row row) {
    if (is_float(editor_[data].type))
      data = editor_.cast(editor_.apply(Op::floor, {data}), DType::i64);
    return row.offset == 0 ? data : editor_.apply(Op::sub, {data, editor_.integer(row.offset)});
  }

  // r <= x < r + 1
  std::optional<Pick> bin(NodeId id) {
    // Of `a < b` or `b > a`, the pair (a, b).
    const auto ordered = [&](Conjunct test, Op less, Op greater) -> std::vector<NodeId> {
      const Node& node = editor_[test.condition];
      if (!test.truth || (node.op != less && node.op != greater)) return {};
      return {node.operands[node.op == less ? 0 : 1], node.operands[node.op == less ? 1 : 0]};
    };
    const std::vector<Conjunct> tests = conjuncts_of(editor_, {id, true});
    for (const Conjunct first : tests) {
      for (const Conjunct second : tests) {
        const std::vector<NodeId> low = ordered(first, Op::le, Op::ge);
        const std::vector<NodeId> high = ordered(second, Op::lt, Op::gt);
        if (low.empty() || high.empty() || low[1] != high[0]) continue;
        const std::optional<Row> from = row_against(low[0], low[1]);
        const std::optional<Row> to = row_against(high[1], high[0]);
        if (from && to && from->axis == to->axis && to->offset == from->offset + 1)
          return Pick{{id, true}, from->axis, index_of(low[1], *from), false};
      }
    }
    return std::nullopt;
  }

  PipelineEditor& editor_;
  NodeId reduction_;
};

// What a term is in the rows that it does not pick.
struct Elsewhere {
  NodeId value;
  bool is_zero = false;  // Or NaN, as 0 times an infinity is.
};

Elsewhere elsewhere(PipelineEditor& editor, NodeId term, Conjunct pick) {
  std::map<NodeId, Elsewhere> known;
  const auto boolean = [&](bool value) {
    return Elsewhere{editor.add({.type = DType::boolean, .integer = value ? 1 : 0}), !value};
  };
  const auto folded = [&](NodeId id) -> Elsewhere {
    Node node = editor[id];
    const auto parts = mapped(node.operands, [&](NodeId operand) { return known.at(operand); });
    const auto is = [&](size_t part, bool truth) {
      const Node& value = editor[parts[part].value];
      return value.op == Op::literal && (value.integer != 0) == truth;
    };
    if (id == pick.condition) return boolean(!pick.truth);
    if (node.op == Op::literal) return {id, node.integer == 0 && node.real == 0};
    if (node.op == Op::where && (is(0, true) || is(0, false))) return parts[is(0, true) ? 1 : 2];
    if (node.op == Op::logical_not && (is(0, true) || is(0, false))) return boolean(is(0, false));
    if (node.op == Op::logical_and || node.op == Op::logical_or) {
      const bool decides = node.op == Op::logical_or;
      if (is(0, decides) || is(1, decides)) return boolean(decides);
    }
    const bool is_zero =
        node.op == Op::mul ? parts[0].is_zero || parts[1].is_zero
                           : (node.op == Op::div || node.op == Op::neg ||
                              (node.op == Op::cast && is_float(node.type)) ||
                              (node.op == Op::cast && !is_float(editor[node.operands[0]].type))) &&
                                 parts[0].is_zero;
    if (!is_zero) return {id};
    if (!is_float(node.type) || (node.op == Op::cast && editor[parts[0].value].op == Op::literal))
      return {editor.add({.type = node.type}), true};
    node.operands = mapped(parts, &Elsewhere::value);
    return {editor.add(std::move(node)), true};
  };
  for (const NodeId id : editor.pipeline().nodes_under(term)) known.emplace(id, folded(id));
  return known.at(term);
}

// Whether a term for which `counts` holds picks another row than the one at hand.
NodeId any_picks_another(PipelineEditor& editor, const Node& reduction, const Pick& pick,
                         NodeId counts) {
  const NodeId rows = editor.integer(editor.kernel().axes[pick.row].extent);
  const NodeId clamped = editor.apply(
      Op::minimum, {editor.apply(Op::maximum, {pick.index, editor.integer(-1)}), rows});
  const NodeId index =
      editor.cast(clamped, editor[rows].integer < kLargestRow ? DType::i32 : DType::i64);
  const DType type = editor[index].type;
  const auto extreme = [&](Op op) {
    Node node{.op = op, .type = type};
    std::map<AxisId, NodeId> positions;
    for (const AxisId axis : reduction.axes) {
      node.axes.push_back(editor.add_axis(Axis(editor.kernel().axes[axis])));
      positions[axis] = editor.axis(node.axes.back());
    }
    node.operands = {
        editor.at(editor.apply(Op::where, {counts, index, editor.identity(op, type)}), positions)};
    return editor.cast(editor.add(std::move(node)), DType::i64);
  };
  const NodeId below = editor.apply(Op::lt, {extreme(Op::min), editor.axis(pick.row)});
  const NodeId above = editor.apply(Op::gt, {extreme(Op::max), editor.axis(pick.row)});
  return editor.apply(Op::logical_or, {below, above});
}

std::optional<Scattering> scatter_by(PipelineEditor& editor, NodeId reduction, const Pick& pick) {
  const Node node = editor[reduction];
  const Pipeline& pipeline = editor.pipeline();
  const Elsewhere other = elsewhere(editor, node.operands[0], pick.test);
  Scattering found;
  if (!is_identity(editor[other.value], node.op)) {
    NodeId counts = -1;
    if (node.op == Op::sum && other.is_zero && !pipeline.depends(other.value, pick.row)) {
      counts = editor.apply(Op::ne, {other.value, other.value});
      found.stray = editor.real(std::numeric_limits<double>::quiet_NaN(), node.type);
    } else if ((node.op == Op::max || node.op == Op::min) &&
               editor[other.value].op == Op::literal) {
      counts = editor.add({.type = DType::boolean, .integer = 1});
      found.stray = editor.copy(other.value);
    } else {
      return std::nullopt;
    }
    found.has_stray = any_picks_another(editor, node, pick, counts);
  }
  std::map<NodeId, NodeId> settled;
  if (pick.is_exact) {
    settled[pick.test.condition] =
        editor.add({.type = DType::boolean, .integer = pick.test.truth ? 1 : 0});
  }
  NodeId term = editor.copy(node.operands[0], std::move(settled));
  if (node.op == Op::sum && node.type == DType::f32 &&
      editor.kernel().points(node.axes) > kMostSingleTerms) {
    term = editor.cast(term, DType::f64);
  }
  found.scatter = {.outputs = editor.free_axes(reduction),
                   .reduced = node.axes,
                   .row = pick.row,
                   .index = editor.copy(pick.index),
                   .term = term,
                   .op = node.op};
  return found;
}

}  // namespace

std::optional<Scattering> as_scatter(PipelineEditor& editor, NodeId reduction) {
  for (const NodeId id : editor.pipeline().nodes_under(editor[reduction].operands[0])) {
    const std::optional<Pick> pick = PickFinder(editor, reduction).at(id);
    if (auto found = pick ? scatter_by(editor, reduction, *pick) : std::nullopt) return found;
  }
  return std::nullopt;
}

}  // namespace kerntune
