#include "tuner/kernel/bounds.h"

#include <algorithm>
#include <bit>

namespace kerntune {
namespace {

Interval magnitude(Interval value) {
  // The magnitude of the smallest i64 is itself.
  if (value.low == Interval{}.low) return {};
  return maximum(maximum(value, Interval::point(0) - value), Interval::point(0));
}

Interval sum_over(const Node& reduction, Interval term, const Kernel& kernel) {
  for (const AxisId id : reduction.axes) {
    const Axis& axis = kernel.axes[id];
    term = term * Interval{axis.length < 0 ? axis.extent : 1, axis.extent};
  }
  return term;
}

// The narrowest two's complement that holds both, or an unsigned one if neither is negative.
Interval bit_hull(Interval a, Interval b) {
  const Interval both = hull(a, b);
  const auto widest = static_cast<uint64_t>(std::max(both.high, ~both.low));
  const auto ones = static_cast<int64_t>((uint64_t{1} << std::bit_width(widest)) - 1);
  return {both.low < 0 ? ~ones : 0, ones};
}

Interval masked(Interval a, Interval b) {
  if (a.low < 0 && b.low < 0) return bit_hull(a, b);
  return {0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
}

// Any count out of range gives 0 or -1, which these hold.
Interval shifted(Op op, Interval value, Interval count) {
  constexpr int kLongestShift = 62;
  const Interval with_zero = hull(value, Interval::point(0));
  if (op == Op::shift_right) {
    const int64_t least = std::clamp<int64_t>(count.low, 0, kLongestShift);
    return {with_zero.low >> least, with_zero.high >> least};
  }
  if (count.high > kLongestShift) return {};
  return with_zero * Interval::point(int64_t{1} << std::max<int64_t>(count.high, 0));
}

Interval before_wrapping(const Node& node, std::span<const Interval> operands,
                         const Kernel& kernel) {
  switch (node.op) {
    case Op::literal: return Interval::point(node.integer);
    case Op::axis: return {0, kernel.axes[node.axes[0]].extent - 1};
    case Op::size: return kernel.run_time_sizes[node.integer].range;
    case Op::load: {
      const Interval stored = range_of(kernel.tensors[node.tensor].type);
      return kernel.has_else(node) ? hull(stored, operands.back()) : stored;
    }
    case Op::cast: return wrapped_to(operands[0], node.cast_to);
    case Op::to_bits: return range_of(bits_type(node.cast_to));
    case Op::sum: return sum_over(node, operands[0], kernel);
    case Op::prod: return operands[0].within({0, 1}) ? operands[0] : Interval{};
    case Op::max:
    case Op::min: return operands[0];
    default: return exact_bounds(node.op, operands);
  }
}

}  // namespace

Interval exact_bounds(Op op, std::span<const Interval> of) {
  switch (op) {
    case Op::neg: return Interval::point(0) - of[0];
    case Op::abs: return magnitude(of[0]);
    case Op::add: return of[0] + of[1];
    case Op::sub: return of[0] - of[1];
    case Op::mul: return of[0] * of[1];
    case Op::floor_div: return floor_div(of[0], of[1]);
    case Op::mod: return floor_mod(of[0], of[1]);
    case Op::bit_and: return masked(of[0], of[1]);
    case Op::bit_or:
    case Op::bit_xor: return bit_hull(of[0], of[1]);
    case Op::shift_left:
    case Op::shift_right: return shifted(op, of[0], of[1]);
    case Op::minimum: return minimum(of[0], of[1]);
    case Op::maximum: return maximum(of[0], of[1]);
    case Op::where: return hull(of[1], of[2]);
    default: return {};
  }
}

Interval wrapped_to(Interval value, DType type) {
  return !is_float(type) && value.within(range_of(type)) ? value : range_of(type);
}

Interval bounds_of(const Node& node, std::span<const Interval> operands, const Kernel& kernel) {
  if (is_float(node.type)) return {};
  return wrapped_to(before_wrapping(node, operands, kernel), node.type);
}

}  // namespace kerntune
