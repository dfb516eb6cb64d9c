// Index arithmetic. Sums are kept in one linear form, so that addresses can be compared, and tests
// decided from ranges. Sums and products wrap, so they can always be rearranged; the rules for
// comparison and division apply only where a range shows that nothing wrapped.
#include <algorithm>
#include <numeric>
#include <utility>

#include "tuner/lower/expr.h"

namespace kerntune {
namespace {

// Values within this can be negated, subtracted and offset with no overflow.
constexpr Interval kModest{-(int64_t{1} << 60), int64_t{1} << 60};

int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b) +
                              static_cast<uint64_t>(c));
}

// form = unit * quotient + remainder, with the terms that `unit` divides in the quotient.
struct Split {
  LinearForm quotient;
  LinearForm remainder;
};

Split split_by(const LinearForm& form, int64_t unit) {
  Split split{{.offset = floor_div(form.offset, unit)}, {.offset = floor_mod(form.offset, unit)}};
  for (const auto& [term, coefficient] : form.terms) {
    if (coefficient % unit == 0) {
      split.quotient.terms.emplace_back(term, coefficient / unit);
    } else {
      split.remainder.terms.emplace_back(term, coefficient);
    }
  }
  return split;
}

}  // namespace

int64_t LinearForm::coefficient(Expr term) const {
  const auto found = std::ranges::find(terms, term, &std::pair<Expr, int64_t>::first);
  return found == terms.end() ? 0 : found->second;
}

LinearForm ExprPool::form_of(Expr index) const {
  const ExprNode& node = (*this)[index];
  if (node.kind != ExprKind::linear && node.kind != ExprKind::constant) return {{{index, 1}}, 0};
  LinearForm form{.offset = node.integer};
  form.terms.reserve(node.operands.size());
  for (size_t i = 0; i < node.operands.size(); ++i) {
    form.terms.emplace_back(node.operands[i], node.numbers[i]);
  }
  return form;
}

Interval ExprPool::range_of_form(const LinearForm& form) const {
  Interval range = Interval::point(form.offset);
  for (const auto& [term, coefficient] : form.terms) {
    range = range + (*this)[term].range * Interval::point(coefficient);
  }
  return range;
}

// Fused axes are e / m and e % m. Where they lie evenly in memory, m * (e / m) + e % m is e again.
bool ExprPool::rejoin_digits(LinearForm& form) {
  for (const auto& [term, coefficient] : form.terms) {
    const ExprNode& node = (*this)[term];
    if (node.op != Op::mod || (*this)[node.operands[1]].kind != ExprKind::constant) continue;
    const Expr quotient = apply(Op::floor_div, node.operands);
    const int64_t scaled = multiply_add(coefficient, (*this)[node.operands[1]].integer, 0);
    if (scaled == 0 || form.coefficient(quotient) != scaled) continue;
    const auto joined = std::pair(node.operands[0], coefficient);
    const Expr remainder = term;
    std::erase_if(form.terms,
                  [&](const auto& t) { return t.first == remainder || t.first == quotient; });
    form.terms.push_back(joined);
    return true;
  }
  return false;
}

// Lowering spends more time here than anywhere else, so it works in place.
void ExprPool::flatten(LinearForm& form) const {
  auto& terms = form.terms;
  for (size_t i = 0, given = terms.size(); i < given; ++i) {
    const ExprNode& node = (*this)[terms[i].first];
    if (node.kind != ExprKind::linear && node.kind != ExprKind::constant) continue;
    const int64_t coefficient = std::exchange(terms[i].second, 0);
    form.offset = multiply_add(coefficient, node.integer, form.offset);
    terms.reserve(terms.size() + node.operands.size());
    for (size_t j = 0; j < node.operands.size(); ++j) {
      terms.emplace_back(node.operands[j], multiply_add(coefficient, node.numbers[j], 0));
    }
  }
  std::ranges::sort(terms);
  for (size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].first != terms[i - 1].first) continue;
    terms[i].second = multiply_add(1, std::exchange(terms[i - 1].second, 0), terms[i].second);
  }
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
}

Expr ExprPool::linear(LinearForm form) {
  do {
    flatten(form);
  } while (rejoin_digits(form));

  if (form.terms.size() == 1 && form.terms[0].second == 1 && form.offset == 0) {
    return form.terms[0].first;
  }
  if (form.terms.empty()) return integer(form.offset);
  ExprNode node{.kind = ExprKind::linear, .integer = form.offset, .range = range_of_form(form)};
  node.operands.reserve(form.terms.size());
  node.numbers.reserve(form.terms.size());
  for (const auto& [term, coefficient] : form.terms) {
    node.operands.push_back(term);
    node.numbers.push_back(coefficient);
  }
  return intern(std::move(node));
}

Expr ExprPool::add(Expr a, Expr b, int64_t b_scale) {
  if (is_constant(b, 0)) return a;
  LinearForm form;
  form.terms.reserve(2 + (*this)[a].operands.size() + (*this)[b].operands.size());
  form.terms.assign({{a, 1}, {b, b_scale}});
  return linear(std::move(form));
}

Expr ExprPool::product(Expr a, Expr b) {
  const LinearForm right = form_of(b);
  LinearForm form{{{a, right.offset}}};
  const LinearForm left = form_of(a);
  for (const auto& [factor, scale] : right.terms) {
    form.terms.emplace_back(factor, multiply_add(left.offset, scale, 0));
    for (const auto& [term, coefficient] : left.terms)
      form.terms.emplace_back(apply(Op::mul, {term, factor}), multiply_add(coefficient, scale, 0));
  }
  return linear(std::move(form));
}

bool ExprPool::is_multiple(Expr index, int64_t unit) const {
  return split_by(form_of(index), unit).remainder == LinearForm{};
}

// Every ordering of indices takes this one form, which split_edges reads. Common factors go, so
// that 4 * i + 1 < 8 and 4 * i + 2 < 8 are seen to be one test.
Expr ExprPool::is_negative(Expr difference) {
  const Interval range = (*this)[difference].range;
  if (range.high < 0 || range.low >= 0) return boolean(range.high < 0);
  const LinearForm form = form_of(difference);
  int64_t factor = 0;
  for (const auto& [term, coefficient] : form.terms) {
    factor = Interval::point(coefficient).within(kModest) ? std::gcd(factor, coefficient) : 1;
  }
  if (factor > 1) difference = linear(split_by(form, factor).quotient);
  return unsimplified(Op::lt, DType::boolean, {difference, integer(0)});
}

Expr ExprPool::divide(Op op, Expr dividend, int64_t divisor) {
  const bool wants_quotient = op == Op::floor_div;
  const auto [whole, rest] = split_by(form_of(dividend), divisor);
  const Interval rest_range = range_of_form(rest);
  if (!rest_range.within(kModest))
    return unsimplified(op, DType::i64, {dividend, integer(divisor)});

  const Interval periods = floor_div(rest_range, Interval::point(divisor));
  if (periods.is_point()) {
    return wants_quotient ? offset(linear(whole), periods.low)
                          : offset(linear(rest), -periods.low * divisor);
  }
  // With 0 <= b < g, (g * a + b) / (g * c) is a / c. It frees a quotient from a vector's lanes.
  for (const auto& [term, coefficient] : rest.terms) {
    const int64_t unit = std::gcd(coefficient, divisor);
    const auto [high, low] = split_by(rest, unit);
    if (unit == 1 || !range_of_form(low).within({0, unit - 1})) continue;
    const Expr part = apply(op, {linear(high), integer(divisor / unit)});
    return wants_quotient ? add(linear(whole), part) : add(linear(low), part, unit);
  }
  const Expr part = unsimplified(op, DType::i64, {linear(rest), integer(divisor)});
  return wants_quotient ? add(linear(whole), part) : part;
}

std::optional<Expr> ExprPool::simplify_index(Op op, const std::vector<Expr>& operands) {
  const Expr a = operands.front();
  const Expr b = operands.back();
  const Interval a_range = (*this)[a].range;
  const Interval b_range = (*this)[b].range;
  if (op == Op::neg) return scale(a, -1);
  if (op == Op::add || op == Op::sub) return add(a, b, op == Op::add ? 1 : -1);
  if (op == Op::mul && a_range.is_point()) return scale(b, a_range.low);
  if (op == Op::mul && b_range.is_point()) return scale(a, b_range.low);
  if (op == Op::where || !a_range.within(kModest) || !b_range.within(kModest)) return std::nullopt;

  if (op == Op::floor_div || op == Op::mod) {
    if (b_range.is_point() && b_range.low > 0) return divide(op, a, b_range.low);
    return std::nullopt;
  }
  const Expr difference = add(a, b, -1);
  const Interval gap = (*this)[difference].range;
  if (gap.is_whole()) return std::nullopt;
  switch (op) {
    case Op::lt: return is_negative(difference);
    case Op::le: return is_negative(offset(difference, -1));
    case Op::gt: return is_negative(scale(difference, -1));
    case Op::ge: return is_negative(offset(scale(difference, -1), -1));
    case Op::eq:
    case Op::ne:
      if (gap.is_point() || gap.low > 0 || gap.high < 0) {
        return boolean((gap == Interval::point(0)) == (op == Op::eq));
      }
      break;
    case Op::minimum:
    case Op::maximum:
      if (gap.high <= 0 || gap.low >= 0) return (gap.high <= 0) == (op == Op::minimum) ? a : b;
      break;
    default: break;
  }
  return std::nullopt;
}

}  // namespace kerntune
