#include <algorithm>
#include <array>

#include "tuner/base/lists.h"
#include "tuner/kernel/bounds.h"
#include "tuner/pipeline/affine.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

constexpr int64_t kFewestWords = 4;
constexpr int kWordBytes = 4;
// Adding it to a byte, or taking it away, flips the same bit.
constexpr int64_t kByteOffset = 128;

Interval values_of(const PipelineEditor& editor, NodeId root) {
  std::map<NodeId, Interval> known;
  for (const NodeId id : editor.pipeline().nodes_under(root)) {
    const auto operands = mapped(editor[id].operands, [&](NodeId part) { return known.at(part); });
    known[id] = bounds_of(editor[id], operands, editor.kernel());
  }
  return known.at(root);
}

// What must be taken from the values for `type` to hold them, and the zeros that pad them.
std::optional<int64_t> offset_into(Interval values, DType type) {
  values = hull(values, Interval::point(0));
  for (const int64_t offset : {int64_t{0}, kByteOffset, -kByteOffset}) {
    if ((values - Interval::point(offset)).within(range_of(type))) return offset;
    if (bytes_of(type) > 1) break;
  }
  return std::nullopt;
}

struct DotFactor {
  NodeId node;
  int64_t offset;
};

// With a = a' + p and b = b' + q, the sum of a b is that of a' b' + p b' + q a' + p q.
class DotBuilder {
 public:
  DotBuilder(PipelineEditor& editor, Node reduction, DType first, std::array<DotFactor, 2> factors)
      : editor_(editor), reduction_(std::move(reduction)), first_(first), factors_(factors) {}

  // The terms that the corrections add up on each call.
  double extra_terms() const {
    double terms = 0;
    for (const int side : {0, 1}) {
      const NodeId other = factors_[1 - side].node;
      if (factors_[side].offset != 0 && !editor_.pipeline().is_constant(other))
        terms += size(other);
    }
    return terms;
  }

  std::optional<NodeId> run() && {
    const auto merit = [&](AxisId axis) {
      const auto is_in_words = [&](const DotFactor& one) { return lies_in_words(one.node, axis); };
      const bool is_long = extent(axis) >= kFewestWords * per_word_;
      return std::tuple(is_long, std::ranges::count_if(factors_, is_in_words), extent(axis));
    };
    axis_ = std::ranges::max(reduction_.axes, {}, merit);
    // Joining terms into words pays only if that is done once for several products.
    const auto suits = [&](const DotFactor& one) {
      return editor_.pipeline().depends(one.node, axis_) &&
             (size(one.node) < size(reduction_.operands[0]) || lies_in_words(one.node, axis_));
    };
    if (!std::get<0>(merit(axis_)) || !std::ranges::all_of(factors_, suits)) return std::nullopt;

    NodeId total = sum_of(true, true);
    const auto add = [&](NodeId term, int64_t times) {
      total = editor_.apply(Op::add, {total, editor_.apply(Op::mul, {term, number(times)})});
    };
    const auto [p, q] = std::pair(factors_[0].offset, factors_[1].offset);
    if (p != 0) add(sum_of(false, true), p);
    if (q != 0) add(sum_of(true, false), q);
    if (p != 0 && q != 0) {
      int64_t terms = 1;
      for (const AxisId axis : reduction_.axes) terms *= round_up(extent(axis), step_of(axis));
      add(number(terms), p * q);
    }
    return total;
  }

 private:
  int64_t extent(AxisId axis) const { return editor_.kernel().axes[axis].extent; }
  int64_t step_of(AxisId axis) const { return axis == axis_ ? per_word_ : 1; }
  double size(NodeId id) const { return editor_.kernel().points(editor_.free_axes(id)); }
  NodeId number(int64_t value) {
    return editor_.add({.type = DType::i32, .integer = wrapped(value, DType::i32)});
  }
  NodeId in_each_term(int64_t value) {
    return number(value * (per_word_ == 2 ? 0x00010001 : 0x01010101));
  }

  // Whether it is a load of an input, whose terms along the axis are whole words as they lie.
  bool lies_in_words(NodeId id, AxisId axis) const {
    const Node& load = editor_[id];
    if (load.op != Op::load || extent(axis) % per_word_ != 0) return false;
    const Tensor& tensor = editor_.kernel().tensors[load.tensor];
    const size_t rank = tensor.shape.size();
    if (tensor.role != TensorRole::in || bytes_of(tensor.type) != bytes_of(first_) || rank == 0 ||
        tensor.shape.back() % per_word_ != 0 || tensor.length(rank - 1) >= 0 ||
        editor_.pipeline().views.contains(load.tensor) ||
        (editor_.kernel().has_else(load) && !is_identity(editor_[load.operands.back()], Op::sum))) {
      return false;
    }
    for (size_t i = 0; i + 1 < rank; ++i) {
      if (editor_.pipeline().depends(load.operands[i], axis)) return false;
    }
    const std::optional<Affine> last = affine_of(editor_.pipeline(), load.operands[rank - 1]);
    return last && last->slopes.contains(axis) && last->constant % per_word_ == 0 &&
           std::ranges::all_of(last->slopes, [&](const auto& slope) {
             return slope.first == axis ? slope.second == 1 : slope.second % per_word_ == 0;
           });
  }

  NodeId loaded_word(NodeId id, const std::map<AxisId, NodeId>& positions) {
    Node load = editor_[id];
    std::vector<int64_t> shape = editor_.kernel().tensors[load.tensor].shape;
    NodeId& last = load.operands[shape.size() - 1];
    const Affine form = affine_of(editor_.pipeline(), last).value_or(Affine{});
    last = editor_.integer(form.constant / per_word_);
    for (const auto& [axis, slope] : form.slopes)
      last = editor_.digits(editor_.axis(axis), axis == axis_ ? 1 : slope / per_word_, last);
    shape.back() /= per_word_;
    load.tensor = editor_.add_view(load.tensor, DType::i32, std::move(shape));
    return editor_.at(editor_.add(std::move(load)), positions);
  }

  // Terms past the axis's end are 0.
  NodeId joined_word(NodeId id, std::map<AxisId, NodeId> positions) {
    const NodeId word = positions.at(axis_);
    const int bits = 8 * bytes_of(first_);
    NodeId joined = -1;
    for (int place = 0; place < per_word_; ++place) {
      const NodeId position = editor_.digits(word, per_word_, editor_.integer(place));
      const NodeId last = editor_.integer(extent(axis_) - 1);
      const bool may_pass = round_up(extent(axis_), per_word_) - per_word_ + place >= extent(axis_);
      positions[axis_] = may_pass ? editor_.apply(Op::minimum, {position, last}) : position;
      NodeId term =
          editor_.apply(Op::bit_and, {editor_.at(id, positions), number((1 << bits) - 1)});
      if (may_pass)
        term = editor_.apply(Op::where, {editor_.apply(Op::le, {position, last}), term, number(0)});
      joined = place == 0
                   ? term
                   : editor_.apply(
                         Op::bit_or,
                         {joined, editor_.apply(Op::shift_left, {term, number(place * bits)})});
    }
    return joined;
  }

  // Over axes of its own. A factor that is left out counts as 1.
  NodeId sum_of(bool with_first, bool with_second) {
    Node sum = reduction_;
    std::map<AxisId, NodeId> positions;
    for (AxisId& axis : sum.axes) {
      const AxisId written = axis;
      axis = editor_.add_axis(
          {editor_.kernel().axes[written].name, ceil_div(extent(written), step_of(written))});
      positions[written] = editor_.axis(axis);
    }
    const auto word_of = [&](const DotFactor& factor, bool is_wanted) {
      if (!is_wanted) return in_each_term(1);
      const NodeId word = lies_in_words(factor.node, axis_) ? loaded_word(factor.node, positions)
                                                            : joined_word(factor.node, positions);
      if (factor.offset == 0) return word;
      return editor_.apply(Op::bit_xor, {word, in_each_term(kByteOffset)});
    };
    sum.operands = {editor_.add(
        {.op = Op::dot,
         .type = DType::i32,
         .operands = {word_of(factors_[0], with_first), word_of(factors_[1], with_second)},
         .cast_to = first_})};
    return editor_.add(std::move(sum));
  }

  PipelineEditor& editor_;
  Node reduction_;
  DType first_;
  std::array<DotFactor, 2> factors_;
  int per_word_ = kWordBytes / bytes_of(first_);
  AxisId axis_ = -1;
};

std::optional<NodeId> packed_as(PipelineEditor& editor, const Node& sum, DType first) {
  const std::vector<NodeId> nodes = editor[sum.operands[0]].operands;
  std::vector<DotBuilder> orders;
  for (const int side : {0, 1}) {
    const auto p = offset_into(values_of(editor, nodes[side]), first);
    const auto q = offset_into(values_of(editor, nodes[1 - side]),
                               first == DType::i16 ? DType::i16 : DType::i8);
    if (p && q)
      orders.push_back({editor, sum, first, {{{nodes[side], *p}, {nodes[1 - side], *q}}}});
  }
  if (orders.empty()) return std::nullopt;
  return std::move(*std::ranges::min_element(orders, {}, &DotBuilder::extra_terms)).run();
}

}  // namespace

std::optional<NodeId> pack_dot_products(PipelineEditor& editor, NodeId reduction, DType first) {
  const Node sum = editor[reduction];
  if (sum.op != Op::sum || sum.type != DType::i32 || editor[sum.operands[0]].op != Op::mul ||
      editor.pipeline().any_run_time_length(sum.axes) ||
      !editor.pipeline().reductions_under(sum.operands[0]).empty()) {
    return std::nullopt;
  }
  const std::optional<NodeId> packed = packed_as(editor, sum, first);
  // Where there is an instruction for unsigned bytes, there is one for pairs too.
  return packed || first != DType::u8 ? packed : packed_as(editor, sum, DType::i16);
}

}  // namespace kerntune
