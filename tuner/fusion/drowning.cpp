#include <algorithm>
#include <array>
#include <cmath>

#include "tuner/fusion/terms.h"

namespace kerntune {
namespace {

// The limit on what a score is made of is a power of two. Real data would often pass a lower one.
constexpr int kLowestLimitPower = 6;
constexpr int kHighestLimitPower = 30;
constexpr double kLargestScore = 1e36;
constexpr double kLargestHalf = 65504;

// The most that a score's size can be, if that of each of its `leaves` is at most `limit`.
class Magnitude {
 public:
  Magnitude(const Term& term, double limit) : term_(term), limit_(limit) {}

  double of(NodeId id) {
    if (const auto known = sizes_.find(id); known != sizes_.end()) return known->second;
    const double size = computed(id);
    return sizes_[id] = size <= kLargestScore ? size : INFINITY;
  }

  std::vector<NodeId> leaves;

 private:
  double computed(NodeId id) {
    const Node node = term_.editor[id];
    const auto part = [&](int position) { return of(node.operands[position]); };
    const auto source = [&](int position) -> const Node& {
      return term_.editor[node.operands[position]];
    };
    switch (node.op) {
      case Op::literal: return std::abs(node.real);
      case Op::add:
      case Op::sub: return part(0) + part(1);
      case Op::mul: return part(0) * part(1);
      case Op::neg: return part(0);
      case Op::where: return std::max(part(1), part(2));
      case Op::tanh: return std::isfinite(part(0)) ? 1 : INFINITY;
      case Op::sum: return part(0) * term_.editor.kernel().points(node.axes);
      case Op::div:
        if (source(1).op == Op::literal) return part(0) / part(1);
        if (term_.is_at_hand(id) || !term_.is_fixed(node.operands[1])) break;
        return part(0) * leaf(reciprocal(node.operands[1]));
      case Op::cast:
        if (!is_float(source(0).type) || !is_float(node.cast_to)) break;
        return node.cast_to == DType::f16 && part(0) > kLargestHalf / 2 ? INFINITY : part(0);
      default: break;
    }
    return leaf(id);
  }

  NodeId reciprocal(NodeId id) const {
    return term_.editor.apply(Op::div, {term_.editor.real(1, term_.editor[id].type), id});
  }

  double leaf(NodeId id) {
    leaves.push_back(id);
    return term_.is_fixed(id) ? limit_ : INFINITY;
  }

  const Term& term_;
  double limit_;
  std::map<NodeId, double> sizes_;
};

bool is_monotonic_in(const PipelineEditor& editor, NodeId root, NodeId argument) {
  std::set<NodeId> moved{argument};
  const auto moves = [&](NodeId id) { return moved.contains(id); };
  for (const NodeId id : editor.pipeline().nodes_under(root)) {
    const Node& node = editor[id];
    const auto count = std::ranges::count_if(node.operands, moves);
    if (count == 0) continue;
    constexpr std::array kMonotonic{Op::add, Op::sub,  Op::mul,  Op::div,  Op::neg,
                                    Op::exp, Op::exp2, Op::cast, Op::where};
    if (count > 1 || !is_float(node.type) || std::ranges::count(kMonotonic, node.op) == 0 ||
        (node.op == Op::div && moves(node.operands[1]))) {
      return false;
    }
    moved.insert(id);
  }
  return true;
}

std::optional<Drowning> drowned(const Term& term, NodeId root, NodeId score, double mask_size) {
  PipelineEditor& editor = term.editor;
  const double largest = std::min(mask_size / 2, kLargestScore);
  const auto constant = [&](double number, NodeId like) {
    return editor.real(static_cast<float>(number), editor[like].type);
  };
  for (int power = kHighestLimitPower; power >= kLowestLimitPower; --power) {
    const double limit = std::ldexp(1, power);
    Magnitude magnitude(term, limit);
    // The rest allows for rounding.
    if (magnitude.of(score) > largest / 2) continue;
    Drowning drowning;
    for (const double end : {-largest, largest})
      drowning.terms.push_back(editor.copy(root, {{score, constant(end, score)}}));
    for (const NodeId leaf : magnitude.leaves) {
      const NodeId is_small =
          editor.apply(Op::le, {editor.apply(Op::abs, {leaf}), constant(limit, leaf)});
      drowning.guards.push_back(editor.apply(
          Op::where, {is_small, editor.real(0, DType::f32), editor.real(NAN, DType::f32)}));
    }
    return drowning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Drowning> drowning_in(const Term& term, NodeId root) {
  for (const NodeId id : term.editor.pipeline().nodes_under(root)) {
    const Node node = term.editor[id];
    if ((node.op != Op::add && node.op != Op::sub) || !is_float(node.type)) continue;
    for (const int side : {0, 1}) {
      const NodeId mask = node.operands[side];
      const NodeId score = node.operands[1 - side];
      if (term.varies(mask) || !term.is_fixed(mask) || term.mask_size(mask) == 0 ||
          !term.varies(score) || !is_monotonic_in(term.editor, root, score)) {
        continue;
      }
      return drowned(term, root, score, term.mask_size(mask));
    }
  }
  return std::nullopt;
}

}  // namespace kerntune
