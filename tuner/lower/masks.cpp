#include "tuner/lower/masks.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "tuner/base/lists.h"

namespace kerntune {
namespace {

// Sums of a few such values cannot wrap.
constexpr Interval kTame{-(int64_t{1} << 40), int64_t{1} << 40};
constexpr Interval kUnwrapped{-(int64_t{1} << 60), int64_t{1} << 60};

class Variation {
 public:
  Variation(const ExprPool& exprs, const std::set<Expr>& variables)
      : exprs_(exprs), variables_(variables) {}

  bool operator()(Expr expr) {
    if (const auto known = known_.find(expr); known != known_.end()) return known->second;
    const ExprNode& node = exprs_[expr];
    const bool varies = node.lanes > 1 ||
                        (node.kind == ExprKind::variable && variables_.contains(expr)) ||
                        std::ranges::any_of(node.operands, std::ref(*this));
    return known_[expr] = varies;
  }

 private:
  const ExprPool& exprs_;
  const std::set<Expr>& variables_;
  std::unordered_map<Expr, bool> known_;
};

class MaskBounds {
 public:
  MaskBounds(ExprPool& exprs, const std::set<Expr>& inner) : exprs_(exprs), varies_(exprs, inner) {}

  // A loaded i64 may be anything, so sums with it may wrap. The test gives up on huge ones.
  Expr run(Expr condition, bool truth) {
    ExprPool::Replacements tamed;
    Expr is_tame = exprs_.boolean(true);
    std::set<Expr> seen;
    for (std::vector<Expr> pending{condition}; !pending.empty();) {
      const Expr expr = pending.back();
      pending.pop_back();
      if (!seen.insert(expr).second) continue;
      const ExprNode& node = exprs_[expr];
      if (node.kind != ExprKind::load || node.type != DType::i64 || varies_(expr)) {
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
        continue;
      }
      tamed[expr] =
          exprs_.apply(Op::minimum, {exprs_.apply(Op::maximum, {expr, exprs_.integer(kTame.low)}),
                                     exprs_.integer(kTame.high)});
      is_tame = exprs_.both(is_tame, exprs_.apply(Op::eq, {expr, tamed[expr]}));
    }
    return exprs_.both(is_tame, holds(exprs_.substitute(condition, tamed), truth));
  }

 private:
  Expr holds(Expr condition, bool truth) {
    if (!varies_(condition)) return truth ? condition : exprs_.apply(Op::logical_not, {condition});
    const std::pair key(condition, truth);
    if (!tests_.contains(key)) tests_[key] = test_of(exprs_[condition], truth);
    return tests_[key];
  }

  Expr test_of(const ExprNode& node, bool truth) {
    if (node.kind != ExprKind::apply) return exprs_.boolean(false);
    const Expr a = node.operands.front();
    const Expr b = node.operands.back();
    if (node.op == Op::logical_not) return holds(a, !truth);
    if (node.op == Op::logical_and || node.op == Op::logical_or) {
      const bool needs_both = (node.op == Op::logical_and) == truth;
      return exprs_.apply(needs_both ? Op::logical_and : Op::logical_or,
                          {holds(a, truth), holds(b, truth)});
    }
    if (node.op < Op::eq || node.op > Op::ge || is_float(exprs_[a].type) ||
        exprs_[a].type == DType::boolean) {
      return exprs_.boolean(false);
    }
    const auto below = [&](Expr low, Expr high, bool strictly) {
      return exprs_.apply(strictly ? Op::lt : Op::le, {bound(low, true), bound(high, false)});
    };
    if (node.op == Op::eq || node.op == Op::ne) {
      if ((node.op == Op::eq) == truth) return exprs_.both(below(a, b, false), below(b, a, false));
      return exprs_.apply(Op::logical_or, {below(a, b, true), below(b, a, true)});
    }
    const bool is_less = (node.op == Op::lt || node.op == Op::le) == truth;
    return below(is_less ? a : b, is_less ? b : a,
                 (node.op == Op::lt || node.op == Op::gt) == truth);
  }

  // As an i64.
  Expr bound(Expr expr, bool upper) {
    if (!varies_(expr)) return exprs_.cast(expr, DType::i64);
    const std::pair key(expr, upper);
    if (!bounds_.contains(key)) bounds_[key] = bound_of(exprs_[expr], upper);
    return bounds_[key];
  }

  Expr bound_of(const ExprNode& node, bool upper) {
    const Expr by_range = exprs_.integer(upper ? node.range.high : node.range.low);
    if (!node.range.within(kUnwrapped) || node.operands.empty()) return by_range;
    const Expr a = node.operands.front();
    const Expr b = node.operands.back();
    if (node.kind == ExprKind::linear) {
      LinearForm form{.offset = node.integer};
      for (size_t i = 0; i < node.operands.size(); ++i) {
        form.terms.emplace_back(bound(node.operands[i], upper == (node.numbers[i] > 0)),
                                node.numbers[i]);
      }
      return exprs_.linear(std::move(form));
    }
    if (node.kind == ExprKind::cast) {
      const bool keeps_value = !is_float(exprs_[a].type) && exprs_[a].type != DType::boolean &&
                               exprs_[a].range.within(range_of(node.cast_to));
      return keeps_value ? bound(a, upper) : by_range;
    }
    if (node.kind != ExprKind::apply || node.type != DType::i64) return by_range;
    if (node.op == Op::minimum || node.op == Op::maximum ||
        (node.op == Op::floor_div && exprs_[b].range.is_point() && exprs_[b].range.low > 0)) {
      return exprs_.apply(node.op, {bound(a, upper), bound(b, upper)});
    }
    if (node.op != Op::abs || !exprs_[a].range.within(kUnwrapped)) return by_range;
    return exprs_.apply(Op::maximum, {bound(a, upper), exprs_.scale(bound(a, !upper), -1)});
  }

  ExprPool& exprs_;
  Variation varies_;
  std::map<std::pair<Expr, bool>, Expr> tests_;
  std::map<std::pair<Expr, bool>, Expr> bounds_;
};

}  // namespace

Expr holds_throughout(ExprPool& exprs, Expr condition, bool truth, const std::set<Expr>& inner) {
  return MaskBounds(exprs, inner).run(condition, truth);
}

bool varies_with(const ExprPool& exprs, Expr expr, const std::set<Expr>& variables) {
  return Variation(exprs, variables)(expr);
}

Span span_where(ExprPool& exprs, Expr test, bool truth, Expr counter, const Span& all) {
  const auto pick = [&](Op op, Expr a, Expr b) { return exprs.apply(op, {a, b}); };
  if (!varies_with(exprs, test, {counter})) {
    const Expr holds = truth ? test : exprs.apply(Op::logical_not, {test});
    return {exprs.apply(Op::where, {holds, all.begin, all.end}),
            exprs.apply(Op::where, {holds, all.end, all.begin})};
  }
  const ExprNode& node = exprs[test];
  if (node.op == Op::logical_not) return span_where(exprs, node.operands[0], !truth, counter, all);
  if (node.op == Op::logical_and || node.op == Op::logical_or) {
    const Span a = span_where(exprs, node.operands[0], truth, counter, all);
    const Span b = span_where(exprs, node.operands[1], truth, counter, all);
    if ((node.op == Op::logical_and) != truth) {
      return {pick(Op::minimum, a.begin, b.begin), pick(Op::maximum, a.end, b.end), false};
    }
    return {pick(Op::maximum, a.begin, b.begin), pick(Op::minimum, a.end, b.end),
            a.is_exact && b.is_exact};
  }
  const Span unknown{all.begin, all.end, false};
  if (!exprs.is_sign_test(test)) return unknown;
  // The test is slope * counter + rest < 0.
  const int64_t slope = exprs.form_of(node.operands[0]).coefficient(counter);
  const Expr rest = exprs.add(node.operands[0], counter, -slope);
  if (varies_with(exprs, rest, {counter}) || !exprs[rest].range.within(kUnwrapped) ||
      !exprs[node.operands[0]].range.within(kUnwrapped)) {
    return unknown;
  }
  Expr cut = slope > 0 ? exprs.scale(exprs.quotient(rest, slope), -1)
                       : exprs.offset(exprs.quotient(rest, -slope), 1);
  cut = pick(Op::maximum, all.begin, pick(Op::minimum, cut, all.end));
  return (slope > 0) == truth ? Span{all.begin, cut} : Span{cut, all.end};
}

}  // namespace kerntune
