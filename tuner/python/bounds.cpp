// Interval arithmetic over an expression whose variables are only partly known. It lets a solver
// give up on `a * b * c <= 64` once `a` is too large.
#include <algorithm>
#include <cmath>

#include "tuner/python/node.h"

namespace kerntune::python {
namespace {

using Known = std::optional<Bounds>;

constexpr Bounds kNever{0, 0};
constexpr Bounds kMaybe{0, 1};

// Beyond this, doubles miss integers.
Known if_exact(Bounds bounds) {
  return bounds.low > -0x1p53 && bounds.high < 0x1p53 ? Known(bounds) : std::nullopt;
}

bool is_false(const Known& value) { return value && value->low == 0 && value->high == 0; }

template <typename Step>
Known over_corners(Bounds a, Bounds b, Step step) {
  const auto [low, high] = std::minmax(
      {step(a.low, b.low), step(a.low, b.high), step(a.high, b.low), step(a.high, b.high)});
  return if_exact({low, high});
}

Known combine(Operator op, Bounds a, Bounds b) {
  if (op == Operator::add) return over_corners(a, b, std::plus());
  if (op == Operator::subtract) return over_corners(a, b, std::minus());
  if (op == Operator::multiply) return over_corners(a, b, std::multiplies());
  if (b.low <= 0) return std::nullopt;
  if (op == Operator::modulo) return Bounds{0, b.high};
  if (op != Operator::divide && op != Operator::floor_divide) return std::nullopt;
  Known quotient = over_corners(a, b, std::divides());
  // A quotient may have been rounded up to a whole number.
  if (quotient && op == Operator::floor_divide) quotient->low = std::ceil(quotient->low) - 1;
  return quotient;
}

bool may_compare(Operator op, Bounds a, Bounds b) {
  switch (op) {
    case Operator::equal: return a.low <= b.high && b.low <= a.high;
    case Operator::not_equal: return a.low < b.high || b.low < a.high;
    case Operator::less: return a.low < b.high;
    case Operator::less_equal: return a.low <= b.high;
    case Operator::greater: return a.high > b.low;
    case Operator::greater_equal: return a.high >= b.low;
    default: return true;
  }
}

// For a part that is not always reached, so that its faults decide nothing.
Known bounds_if_reached(const Node& node, const Partial& partial, Steps& steps) try {
  return bounds_of(node, partial, steps);
} catch (const InputError&) {
  steps.take();  // Throws again if that was the fault.
  return std::nullopt;
}

Known of_chain(const Node& node, const Partial& partial, Steps& steps) {
  Known left = bounds_of(node.children[0], partial, steps);
  for (size_t i = 0; i < node.operators.size(); ++i) {
    const Known right = bounds_if_reached(node.children[i + 1], partial, steps);
    if (left && right && !may_compare(node.operators[i], *left, *right)) return kNever;
    left = right;
  }
  return kMaybe;
}

// Its value is that of an operand.
Known of_logic(const Node& node, const Partial& partial, Steps& steps) {
  Bounds hull{HUGE_VAL, -HUGE_VAL};
  for (const Node& child : node.children) {
    const Known value = bounds_if_reached(child, partial, steps);
    if (!value) return std::nullopt;
    if (node.kind == Node::Kind::conjunction && is_false(value)) return kNever;
    hull = {std::min(hull.low, value->low), std::max(hull.high, value->high)};
  }
  return hull;
}

}  // namespace

std::optional<Bounds> bounds_of(const Node& node, const Partial& partial, Steps& steps) {
  if ((node.variables & ~partial.known).none()) {
    const Object value = evaluate(node, partial.values, steps);
    return value.is_number() ? if_exact({value.number(), value.number()}) : std::nullopt;
  }
  steps.take();
  switch (node.kind) {
    case Node::Kind::variable: {
      const Known& bounds = partial.bounds[node.slot];
      return bounds ? if_exact(*bounds) : std::nullopt;
    }
    case Node::Kind::binary: {
      const Known a = bounds_of(node.children[0], partial, steps);
      const Known b = bounds_of(node.children[1], partial, steps);
      return a && b ? combine(node.operators[0], *a, *b) : std::nullopt;
    }
    case Node::Kind::comparison: return of_chain(node, partial, steps);
    case Node::Kind::conjunction:
    case Node::Kind::disjunction: return of_logic(node, partial, steps);
    case Node::Kind::negation: return kMaybe;
    default: return std::nullopt;
  }
}

}  // namespace kerntune::python
