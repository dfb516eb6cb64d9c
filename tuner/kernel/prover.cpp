// The goal is a polynomial that must not be negative. Its newest unknown gives way to a bound in
// terms of older ones, until a constant is left.
#include "tuner/kernel/prover.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "tuner/kernel/bounds.h"

namespace kerntune {
namespace {

constexpr int kMostSteps = 2000;
constexpr size_t kMostTerms = 64;

struct GivesUp {};

// From each product of nodes, in ascending order, to its coefficient, which is not 0.
using Polynomial = std::map<std::vector<NodeId>, int64_t>;

Polynomial constant(int64_t value) { return value == 0 ? Polynomial{} : Polynomial{{{}, value}}; }

// sum + a * b
Polynomial plus_product(Polynomial sum, const Polynomial& a, const Polynomial& b) {
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      std::vector<NodeId> factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      const Interval total =
          Interval::point(sum[factors]) + Interval::point(x) * Interval::point(y);
      if (!total.is_point() || sum.size() > kMostTerms || factors.size() > kMostTerms)
        throw GivesUp{};
      sum[factors] = total.low;
      if (total.low == 0) sum.erase(factors);
    }
  }
  return sum;
}

Polynomial plus(Polynomial a, const Polynomial& b, int64_t scale = 1) {
  return plus_product(std::move(a), b, constant(scale));
}

class Prover {
 public:
  Prover(const NodeTable& nodes, const Kernel& kernel) : nodes_(nodes), kernel_(kernel) {}

  Polynomial value_of(Offset offset) {
    return plus(constant(offset.constant), offset.node ? value_of(*offset.node) : Polynomial{});
  }

  bool is_never_negative(const Polynomial& goal) {
    count_step();
    NodeId newest = -1;
    for (const auto& [factors, coefficient] : goal) {
      if (!factors.empty()) newest = std::max(newest, factors.back());
    }
    if (newest < 0) return goal.empty() || goal.begin()->second > 0;
    Linear form;
    for (const auto& [factors, coefficient] : goal) {
      const bool has_it = !factors.empty() && factors.back() == newest;
      (has_it ? form.slope : form.rest)[{factors.begin(), factors.end() - (has_it ? 1 : 0)}] =
          coefficient;
    }
    if (is_never_negative(form.slope)) return holds_at_bound(form, newest, false);
    return is_never_negative(plus({}, form.slope, -1)) && holds_at_bound(form, newest, true);
  }

 private:
  // slope * unknown + rest
  struct Linear {
    Polynomial slope;
    Polynomial rest;
  };

  void count_step() {
    if (++steps_ > kMostSteps) throw GivesUp{};
  }

  Polynomial value_of(NodeId id) {
    count_step();
    const Node& node = nodes_[id];
    const Interval bounds = nodes_.facts(id).bounds;
    if (bounds.is_point()) return constant(bounds.low);
    const auto part = [&](int index) { return value_of(node.operands[index]); };
    // A result that wraps has the whole range of its type.
    if (bounds != range_of(node.op == Op::cast ? node.cast_to : node.type)) {
      if (node.op == Op::neg) return plus({}, part(0), -1);
      if (node.op == Op::add || node.op == Op::sub)
        return plus(part(0), part(1), node.op == Op::add ? 1 : -1);
      if (node.op == Op::mul) return plus_product({}, part(0), part(1));
      if (node.op == Op::cast && !is_float(nodes_[node.operands[0]].type)) return part(0);
    }
    return {{{id}, 1}};
  }

  bool holds_at_bound(const Linear& goal, NodeId id, bool upper) {
    const Node& node = nodes_[id];
    const auto holds_at = [&](const Polynomial& bound) {
      return is_never_negative(plus_product(goal.rest, goal.slope, bound));
    };
    const auto at_operand = [&](int index) { return holds_at(value_of(node.operands[index])); };
    if (node.op == Op::axis && upper && kernel_.axes[node.axes[0]].length >= 0)
      return holds_at(value_of({kernel_.axes[node.axes[0]].length, -1}));
    if (node.op == Op::where) return at_operand(1) && at_operand(2);
    if (node.op == Op::abs && upper)
      return at_operand(0) && holds_at(plus({}, value_of(node.operands[0]), -1));
    if (node.op == Op::minimum || node.op == Op::maximum) {
      return (node.op == Op::minimum) == upper ? at_operand(0) || at_operand(1)
                                               : at_operand(0) && at_operand(1);
    }
    if (node.op == Op::floor_div || node.op == Op::mod) {
      const Polynomial dividend = value_of(node.operands[0]);
      const Polynomial divisor = value_of(node.operands[1]);
      const Polynomial slack = plus(divisor, constant(-1));
      if (is_never_negative(slack)) {
        if (node.op == Op::mod && upper &&
            (holds_at(slack) || (is_never_negative(dividend) && holds_at(dividend))))
          return true;
        // An integer g is not negative if d * g + d - 1 is not.
        const Polynomial scaled = plus_product(slack, goal.rest, divisor);
        if (node.op == Op::floor_div &&
            is_never_negative(
                plus_product(scaled, goal.slope, plus(dividend, slack, upper ? 0 : -1))))
          return true;
      }
    }
    const Interval bounds = nodes_.facts(id).bounds;
    if (bounds.is_whole()) return false;
    if (holds_at(constant(upper ? bounds.high : bounds.low))) return true;
    return upper && node.op == Op::floor_div && holds_at(constant(largest_quotient(node, bounds)));
  }

  // With r < 8 * T, r // T is below 8, which its interval does not show.
  int64_t largest_quotient(const Node& division, Interval bounds) {
    const Polynomial divisor = value_of(division.operands[1]);
    const Polynomial slack = plus(divisor, constant(-1));
    if (bounds.low < 0 || nodes_.facts(division.operands[1]).bounds.is_point() ||
        !is_never_negative(slack))
      return bounds.high;
    const Polynomial rest = plus(slack, value_of(division.operands[0]), -1);
    while (!bounds.is_point()) {
      const int64_t middle = std::midpoint(bounds.low, bounds.high);
      bounds = is_never_negative(plus(rest, divisor, middle)) ? Interval{bounds.low, middle}
                                                              : Interval{middle + 1, bounds.high};
    }
    return bounds.high;
  }

  const NodeTable& nodes_;
  const Kernel& kernel_;
  int steps_ = 0;
};

}  // namespace

bool proves_at_most(const NodeTable& nodes, const Kernel& kernel, Offset low, Offset high) try {
  Prover prover(nodes, kernel);
  const Polynomial above = prover.value_of(high);
  return prover.is_never_negative(plus(above, prover.value_of(low), -1));
} catch (const GivesUp&) {
  return false;
}

}  // namespace kerntune
