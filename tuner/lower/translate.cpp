#include "tuner/lower/translate.h"

#include <cmath>

#include "tuner/base/lists.h"
#include "tuner/kernel/work.h"
#include "tuner/lower/long_sum.h"

namespace kerntune {
namespace {

class Translator {
 public:
  Translator(const Lowering& lowering, const AxisValues& axes, std::map<NodeId, Expr> known)
      : lowering_(lowering),
        kernel_(lowering.pipeline.kernel),
        exprs_(lowering.nest.exprs),
        axes_(axes),
        known_(std::move(known)) {}

  Expr operator()(NodeId id) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    const Expr expr = convert(id);
    known_.emplace(id, expr);
    return expr;
  }

 private:
  Expr convert(NodeId id) {
    const Node& node = kernel_.nodes[id];
    if (is_reduction(node.op)) return reduce_in_place(node);
    if (const std::optional<double> exponent = small_exponent(kernel_, node))
      return power((*this)(node.operands[0]), *exponent);
    switch (node.op) {
      case Op::literal:
        return is_float(node.type) ? exprs_.real(node.real, node.type)
                                   : exprs_.integer(node.integer, node.type);
      case Op::axis:
        return kernel_.axes[node.axes[0]].extent == 1 ? exprs_.integer(0)
                                                      : axes_.at(node.axes[0]).value;
      case Op::size: return lowering_.nest.sizes[node.integer];
      case Op::load: return load(node);
      case Op::cast: return exprs_.cast((*this)(node.operands[0]), node.cast_to);
      case Op::to_bits:
      case Op::from_bits:
      case Op::dot:
        return exprs_.typed(node.op, node.cast_to, mapped(node.operands, std::ref(*this)));
      default: return exprs_.apply(node.op, mapped(node.operands, std::ref(*this)));
    }
  }

  Expr power(Expr base, double exponent) {
    const auto real = [&](double number) { return exprs_.real(number, exprs_[base].type); };
    // A square could overflow where its reciprocal is still a number.
    if (exponent < -1) return power(power(base, -1), -exponent);
    if (exponent < 0) return exprs_.apply(Op::div, {real(1), power(base, -exponent)});
    if (exponent == 0 || exponent == 1) return exponent == 0 ? real(1) : base;
    if (exponent == 0.5) {
      // Unlike the root, the power is 0 at -0 and infinite at -inf.
      const Expr root = exprs_.apply(Op::abs, {exprs_.apply(Op::sqrt, {base})});
      return exprs_.apply(Op::where,
                          {exprs_.apply(Op::eq, {base, real(-INFINITY)}), real(INFINITY), root});
    }
    const double half = std::floor(exponent / 2);
    return exprs_.apply(Op::mul, {power(base, half), power(base, exponent - half)});
  }

  Expr axes_valid(NodeId id) {
    Expr valid = exprs_.boolean(true);
    for (AxisId axis : lowering_.pipeline.free_axes[id]) {
      valid = exprs_.both(valid, axes_.at(axis).valid);
    }
    return valid;
  }

  Expr load(const Node& node) {
    const Tensor& tensor = kernel_.tensors[node.tensor];
    const bool has_else = kernel_.has_else(node);
    std::vector<AxisValue> indices;
    Expr inside = exprs_.boolean(true);
    for (size_t i = 0; i < tensor.shape.size(); ++i) {
      const Expr index = (*this)(node.operands[i]);
      const Expr within = has_else
                              ? exprs_.both(exprs_.less(exprs_.integer(-1), index),
                                            exprs_.less(index, lowering_.length_of(node.tensor, i)))
                              : exprs_.boolean(true);
      // An address that could wrap would have to be worked out lane by lane.
      const bool is_wild = has_else && !exprs_[index].range.within(range_of(DType::i32));
      indices.push_back({is_wild ? exprs_.clamp(index, {0, tensor.shape[i] - 1}) : index,
                         exprs_.both(axes_valid(node.operands[i]), within)});
      inside = exprs_.both(inside, within);
    }
    const Expr element = element_of(node.tensor, indices);
    if (!has_else) return element;
    return exprs_.apply(Op::where, {inside, element, (*this)(node.operands.back())});
  }

  Expr element_of(TensorId id, const std::vector<AxisValue>& indices) {
    const Tensor& tensor = kernel_.tensors[id];
    if (const auto inlined = lowering_.inlined.find(id); inlined != lowering_.inlined.end()) {
      const Stage& producer = *inlined->second;
      AxisValues axes;
      for (size_t i = 0; i < indices.size(); ++i) axes.emplace(producer.axes[i], indices[i]);
      return exprs_.cast(translate(lowering_, producer.value, axes), tensor.type);
    }
    const std::vector<Expr> values = mapped(indices, &AxisValue::value);
    Expr mask = exprs_.boolean(true);
    for (const AxisValue& index : indices) mask = exprs_.both(mask, index.valid);
    return lowering_.nest.load(lowering_.tensor_buffers[id], lowering_.offset_of(id, values), mask);
  }

  // A reduction too large to store: plain loops at the point of use.
  Expr reduce_in_place(const Node& node) {
    AxisValues axes = axes_;
    Expr counts = exprs_.boolean(true);
    for (AxisId id : node.axes) {
      const Axis& axis = kernel_.axes[id];
      const Expr value = exprs_.variable(axis.name, {0, axis.extent - 1});
      axes.insert_or_assign(id, AxisValue{value, exprs_.less(value, lowering_.length_of(id))});
      counts = exprs_.both(counts, axes.at(id).valid);
    }
    const Expr identity = identity_of(exprs_, node.op, node.type);
    Expr result = exprs_.apply(
        Op::where, {counts, translate(lowering_, node.operands[0], axes, known_), identity});
    for (auto axis = node.axes.rbegin(); axis != node.axes.rend(); ++axis) {
      result = fold_in_blocks(exprs_, combiner_of(node.op), axes.at(*axis).value, identity, result);
    }
    return result;
  }

  const Lowering& lowering_;
  const Kernel& kernel_;
  ExprPool& exprs_;
  const AxisValues& axes_;
  std::map<NodeId, Expr> known_;
};

}  // namespace

Expr translate(const Lowering& lowering, NodeId node, const AxisValues& axes,
               std::map<NodeId, Expr> known) {
  return Translator(lowering, axes, std::move(known))(node);
}

Expr identity_of(ExprPool& exprs, Op reduction, DType type) {
  const Node identity = identity_literal(reduction, type);
  return is_float(type) ? exprs.real(identity.real, type) : exprs.integer(identity.integer, type);
}

Expr Lowering::origin_of(const Window& window) const {
  LinearForm form{.offset = window.offset};
  for (const auto& [loop, step] : window.steps) form.terms.emplace_back(counters[loop], step);
  return nest.exprs.linear(std::move(form));
}

Expr Lowering::length_of(AxisId axis) const {
  const Axis& own = pipeline.kernel.axes[axis];
  return own.length < 0 ? nest.exprs.integer(own.extent) : translate(*this, own.length, {});
}

Expr Lowering::length_of(TensorId tensor, size_t dimension) const {
  const Tensor& own = pipeline.kernel.tensors[tensor];
  return own.length(dimension) < 0 ? nest.exprs.integer(own.shape[dimension])
                                   : translate(*this, own.length(dimension), {});
}

Expr Lowering::offset_of(TensorId tensor, const std::vector<Expr>& indices) const {
  ExprPool& exprs = nest.exprs;
  const bool is_tmp = pipeline.kernel.tensors[tensor].role == TensorRole::tmp;
  const std::vector<int64_t> shape = pipeline.stored_shape(tensor);
  const auto region = pipeline.regions.find(tensor);
  LinearForm form;
  Expr stride = exprs.integer(1);
  for (auto i = std::ssize(indices) - 1; i >= 0; --i) {
    if (exprs[stride].kind == ExprKind::constant) {
      form.terms.emplace_back(indices[i], exprs[stride].integer);
    } else {
      form.terms.emplace_back(exprs.product(indices[i], stride), 1);
    }
    if (region != pipeline.regions.end())
      form.terms.emplace_back(origin_of(region->second[i]), -exprs[stride].integer);
    stride = exprs.product(stride, is_tmp ? exprs.integer(shape[i]) : length_of(tensor, i));
  }
  return exprs.linear(std::move(form));
}

}  // namespace kerntune
