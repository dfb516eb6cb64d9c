#include "tuner/kernel/bounds.h"

namespace kerntune {
namespace {

// A value that may leave its type wraps, and may then be anything in it.
Interval wrapped_to(Interval value, DType type) {
  return value.within(range_of(type)) ? value : range_of(type);
}

Interval negated(Interval value) { return Interval::point(0) - value; }

Interval magnitude(Interval value) {
  // The magnitude of the smallest i64 is itself.
  if (value.low == Interval{}.low) return {};
  return maximum(maximum(value, negated(value)), Interval::point(0));
}

Interval sum_over(const Node& reduction, Interval term, const Kernel& kernel) {
  for (const AxisId axis : reduction.axes) term = term * Interval::point(kernel.axes[axis].extent);
  return term;
}

Interval before_wrapping(const Node& node, std::span<const Interval> operands,
                         const Kernel& kernel) {
  switch (node.op) {
    case Op::literal: return Interval::point(node.integer);
    case Op::axis: return {0, kernel.axes[node.axes[0]].extent - 1};
    case Op::load: {
      const Interval stored = range_of(kernel.tensors[node.tensor].type);
      return kernel.has_else(node) ? hull(stored, operands.back()) : stored;
    }
    case Op::cast: return wrapped_to(operands[0], node.cast_to);
    case Op::neg: return negated(operands[0]);
    case Op::add: return operands[0] + operands[1];
    case Op::sub: return operands[0] - operands[1];
    case Op::mul: return operands[0] * operands[1];
    case Op::floor_div: return floor_div(operands[0], operands[1]);
    case Op::mod: return floor_mod(operands[0], operands[1]);
    case Op::where: return hull(operands[1], operands[2]);
    case Op::maximum: return maximum(operands[0], operands[1]);
    case Op::minimum: return minimum(operands[0], operands[1]);
    case Op::abs: return magnitude(operands[0]);
    case Op::sum: return sum_over(node, operands[0], kernel);
    case Op::prod: return operands[0].within({0, 1}) ? operands[0] : Interval{};
    case Op::max:
    case Op::min: return operands[0];
    default: return {};
  }
}

}  // namespace

Interval bounds_of(const Node& node, std::span<const Interval> operands, const Kernel& kernel) {
  if (is_float(node.type)) return {};
  return wrapped_to(before_wrapping(node, operands, kernel), node.type);
}

}  // namespace kerntune
