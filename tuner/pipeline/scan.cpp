#include <algorithm>
#include <functional>

#include "tuner/base/interval.h"
#include "tuner/base/lists.h"
#include "tuner/pipeline/affine.h"
#include "tuner/pipeline/conjuncts.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

// A table of more elements than this, and than twice the results, is not worth its memory.
constexpr double kMostTableElements = 1 << 24;

// The terms that count are those up to `last`, in rising or falling order of `axis`.
struct Prefix {
  AxisId axis = -1;
  bool falls = false;
  Affine last;
  NodeId term = -1;
};

// The form that is negative just where the comparison gives `truth`.
std::optional<Affine> negative_where(const Pipeline& pipeline, const Node& test, bool truth) {
  if (test.op < Op::lt || test.op > Op::ge) return std::nullopt;
  const bool is_less = (test.op == Op::lt || test.op == Op::le) == truth;
  const bool is_strict = (test.op == Op::lt || test.op == Op::gt) == truth;
  std::optional<Affine> form =
      scaled_sum(pipeline.kernel, affine_of(pipeline, test.operands[is_less ? 0 : 1]),
                 affine_of(pipeline, test.operands[is_less ? 1 : 0]), -1);
  if (form && !is_strict) --form->constant;
  return form;
}

// The reduction as one over a prefix, if the chosen test marks one.
std::optional<Prefix> prefix_by(PipelineEditor& editor, const Node& reduction,
                                const MaskedTerm& masked, size_t chosen) {
  const Pipeline& pipeline = editor.pipeline();
  std::optional<Affine> form =
      negative_where(pipeline, editor[masked.tests[chosen].condition], masked.tests[chosen].truth);
  const auto is_tested = [&](AxisId axis) { return form && form->slopes.contains(axis); };
  if (std::ranges::count_if(reduction.axes, is_tested) != 1 || !form) return std::nullopt;
  const AxisId axis = *std::ranges::find_if(reduction.axes, is_tested);
  const int64_t slope = form->slopes.extract(axis).mapped();
  if (std::abs(slope) != 1) return std::nullopt;

  NodeId term = masked_without(editor, reduction, masked, chosen);
  for (const auto& [position, step] : form->slopes) {
    if (pipeline.depends(term, position)) return std::nullopt;
  }
  std::vector<AxisId> others = reduction.axes;
  std::erase(others, axis);
  if (!others.empty()) {
    term = editor.add(
        {.op = reduction.op, .type = reduction.type, .operands = {term}, .axes = others});
  }
  // The tables have room for the longest axis. Terms past its true end change nothing.
  if (const NodeId length = editor.kernel().axes[axis].length; length >= 0) {
    const NodeId end = editor.apply(Op::sub, {length, editor.integer(1)});
    const NodeId within =
        editor.at(term, {{axis, editor.apply(Op::minimum, {editor.axis(axis), end})}});
    term = editor.apply(Op::where, {editor.apply(Op::le, {editor.axis(axis), end}), within,
                                    editor.identity(reduction.op, reduction.type)});
  }
  const Affine before{.constant = slope > 0 ? -1 : editor.kernel().axes[axis].extent - 2};
  const std::optional<Affine> last = scaled_sum(editor.kernel(), before, form, -1);
  if (!last || last->slopes.empty()) return std::nullopt;
  return Prefix{axis, slope < 0, *last, term};
}

std::optional<Prefix> prefix_of(PipelineEditor& editor, const Node& reduction) {
  const MaskedTerm term = unmask(editor, reduction);
  for (size_t chosen = 0; chosen < term.tests.size(); ++chosen) {
    if (auto prefix = prefix_by(editor, reduction, term, chosen)) return prefix;
  }
  return std::nullopt;
}

class ScanBuilder {
 public:
  ScanBuilder(PipelineEditor& editor, Node reduction, const Prefix& prefix, int radix,
              const std::string& name)
      : editor_(editor),
        reduction_(std::move(reduction)),
        prefix_(prefix),
        radix_(radix),
        name_(name) {
    // The sequence takes the position's place among the axes, so that tables lie as the results do.
    for (const AxisId axis : editor.free_axes(prefix.term)) {
      if (axis == prefix.axis) continue;
      (axis < prefix.last.slopes.rbegin()->first ? outer_ : inner_).push_back(axis);
    }
  }

  double table_elements() const {
    return editor_.kernel().points(outer_) * editor_.kernel().points(inner_) *
           static_cast<double>(terms_);
  }

  Scan run() && {
    Sequence sequence = [&](NodeId index) { return term_at(index); };
    // Each term is read `radix` times.
    if (editor_[prefix_.term].op != Op::load) sequence = stored(sequence, terms_);
    const Sequence prefixes = prefixes_of(sequence, terms_);

    NodeId last = editor_.integer(prefix_.last.constant);
    Interval range = Interval::point(prefix_.last.constant);
    for (const auto& [axis, slope] : prefix_.last.slopes) {
      last = editor_.digits(editor_.axis(axis), slope, last);
      range = range + Interval{0, editor_.kernel().axes[axis].extent - 1} * Interval::point(slope);
    }
    if (range.high >= terms_) last = with(Op::minimum, last, terms_ - 1);
    const NodeId look_up = prefixes(last);
    return {std::move(fills_), look_up};
  }

 private:
  // Gives the element at an index. Once stored, that is the identity at a negative one.
  using Sequence = std::function<NodeId(NodeId)>;

  NodeId with(Op op, NodeId a, int64_t b) { return editor_.apply(op, {a, editor_.integer(b)}); }
  NodeId identity() { return editor_.identity(reduction_.op, reduction_.type); }
  AxisId new_axis(int64_t extent) { return editor_.add_axis({written_.name, extent}); }

  NodeId term_at(NodeId index) {
    if (prefix_.falls) index = editor_.apply(Op::sub, {editor_.integer(terms_ - 1), index});
    return editor_.at(prefix_.term, {{prefix_.axis, index}});
  }

  // Stores `value`, with the `digits` as one dimension.
  Sequence add_table(const std::vector<AxisId>& digits, NodeId value) {
    std::vector<AxisId> axes = outer_;
    axes.push_back(digits[0]);
    axes.insert(axes.end(), inner_.begin(), inner_.end());
    std::vector<int64_t> shape =
        mapped(axes, [&](AxisId axis) { return editor_.kernel().axes[axis].extent; });
    shape[outer_.size()] = static_cast<int64_t>(editor_.kernel().points(digits));
    const TensorId table = editor_.add_tmp(name_, reduction_.type, std::move(shape));
    const std::vector<NodeId> indices =
        mapped(axes, [&](AxisId axis) { return editor_.axis(axis); });
    axes.insert(axes.begin() + std::ssize(outer_) + 1, digits.begin() + 1, digits.end());
    fills_.push_back({table, axes, value});
    return [this, table, indices](NodeId index) {
      std::vector<NodeId> operands = indices;
      operands[outer_.size()] = index;
      operands.push_back(identity());
      return editor_.load(table, std::move(operands));
    };
  }

  Sequence stored(const Sequence& sequence, int64_t count) {
    const AxisId axis = new_axis(count);
    return add_table({axis}, sequence(editor_.axis(axis)));
  }

  Sequence prefixes_of(const Sequence& sequence, int64_t count) {
    const int64_t length = std::min<int64_t>(count, radix_);
    const int64_t runs = ceil_div(count, length);
    const AxisId run = new_axis(runs);
    const AxisId place = new_axis(length);
    const AxisId step = new_axis(length);
    NodeId index = editor_.digits(editor_.axis(run), length, editor_.axis(step));
    // Nothing reads the prefixes past the end.
    if (count % length != 0) index = with(Op::minimum, index, count - 1);
    const NodeId counts = editor_.apply(Op::le, {editor_.axis(step), editor_.axis(place)});
    const NodeId term = editor_.apply(Op::where, {counts, sequence(index), identity()});
    Sequence within_run = add_table(
        {run, place},
        editor_.add(
            {.op = reduction_.op, .type = reduction_.type, .operands = {term}, .axes = {step}}));
    if (runs == 1) return within_run;

    const Sequence totals = [&](NodeId at) {
      return within_run(editor_.digits(at, length, editor_.integer(length - 1)));
    };
    Sequence earlier = prefixes_of(totals, runs - 1);
    if (runs - 1 > radix_) earlier = stored(earlier, runs - 1);
    return [=, this](NodeId at) {
      const NodeId before = with(Op::sub, with(Op::floor_div, at, length), 1);
      return editor_.apply(combiner_of(reduction_.op), {earlier(before), within_run(at)});
    };
  }

  PipelineEditor& editor_;
  Node reduction_;
  const Prefix& prefix_;
  int radix_;
  const std::string& name_;
  Axis written_ = editor_.kernel().axes[prefix_.axis];
  int64_t terms_ = written_.extent;
  std::vector<AxisId> outer_;
  std::vector<AxisId> inner_;
  std::vector<Statement> fills_;
};

// The scans of the parts, joined. Empty unless each is one that saves work.
std::optional<Scan> joined_scans(PipelineEditor& editor, const std::vector<Node>& parts,
                                 double results, int radix, const std::string& name) {
  std::vector<Prefix> prefixes;
  for (const Node& part : parts) {
    const std::optional<Prefix> prefix = prefix_of(editor, part);
    if (!prefix) return std::nullopt;
    const double elements = ScanBuilder(editor, part, *prefix, radix, name).table_elements();
    const auto terms = static_cast<double>(editor.kernel().axes[prefix->axis].extent);
    if (2 * radix * elements > results * terms ||
        elements > std::max(kMostTableElements, 2 * results)) {
      return std::nullopt;
    }
    prefixes.push_back(*prefix);
  }
  Scan all{{}, -1};
  for (const Prefix& prefix : prefixes) {
    const Scan scan = ScanBuilder(editor, parts[0], prefix, radix, name).run();
    all.fills.insert(all.fills.end(), scan.fills.begin(), scan.fills.end());
    all.look_up = all.look_up < 0
                      ? scan.look_up
                      : editor.apply(combiner_of(parts[0].op), {all.look_up, scan.look_up});
  }
  return all;
}

// The reduction of just the terms for which `test` gives `truth`.
Node side_of(PipelineEditor& editor, Node reduction, NodeId test, bool truth) {
  const NodeId known = editor.apply(Op::lt, {editor.integer(0), editor.integer(truth ? 1 : 0)});
  const NodeId term = editor.copy(reduction.operands[0], {{test, known}});
  const NodeId identity = editor.identity(reduction.op, reduction.type);
  reduction.operands = {
      editor.apply(Op::where, {test, truth ? term : identity, truth ? identity : term})};
  return reduction;
}

}  // namespace

std::optional<Scan> as_scan(PipelineEditor& editor, NodeId reduction, int radix,
                            const std::string& name) {
  const Node node = editor[reduction];
  const double results = editor.kernel().points(editor.free_axes(reduction));
  if (auto scan = joined_scans(editor, {node}, results, radix, name)) return scan;
  // The masked terms may count too. `x * (k <= j)` is NaN for an infinite x, wherever it is.
  std::vector<NodeId> tests = editor.pipeline().nodes_under(node.operands[0]);
  std::erase_if(tests, [&](NodeId id) {
    return editor.free_axes(id).size() < 2 ||
           !std::ranges::includes(editor.free_axes(node.operands[0]), editor.free_axes(id)) ||
           !negative_where(editor.pipeline(), editor[id], true);
  });
  if (tests.size() != 1) return std::nullopt;
  return joined_scans(
      editor, {side_of(editor, node, tests[0], true), side_of(editor, node, tests[0], false)},
      results, radix, name);
}

}  // namespace kerntune
