// Making, sharing and rebuilding expressions. The rules of index arithmetic are in index.cpp.
#include "tuner/lower/expr.h"

#include <algorithm>
#include <bit>

#include "tuner/base/lists.h"
#include "tuner/kernel/bounds.h"

namespace kerntune {
namespace {

size_t hash_of(const ExprNode& node) {
  size_t hash = static_cast<size_t>(node.kind) * 64 + static_cast<size_t>(node.op);
  const auto mix = [&](auto value) { hash = (hash ^ static_cast<size_t>(value)) * 0x100000001b3; };
  mix(node.integer);
  std::ranges::for_each(node.operands, mix);
  std::ranges::for_each(node.numbers, mix);
  return hash;
}

bool gives_boolean(Op op) { return op >= Op::eq && op <= Op::logical_not; }

}  // namespace

double ExprNode::real() const { return std::bit_cast<double>(integer); }

Expr ExprPool::intern(ExprNode node) {
  if (node.kind != ExprKind::constant && !is_float(node.type) && node.range.is_point()) {
    return integer(node.range.low, node.type);
  }
  if (node.kind != ExprKind::reduce_lanes && node.kind != ExprKind::element) {
    for (Expr operand : node.operands) node.lanes = std::max(node.lanes, (*this)[operand].lanes);
  }
  const size_t hash = hash_of(node);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if ((*this)[entry->second] == node) return entry->second;
  }
  const auto expr = static_cast<Expr>(nodes_.size());
  nodes_.push_back(std::move(node));
  by_hash_.emplace(hash, expr);
  return expr;
}

Expr ExprPool::integer(int64_t value, DType type) {
  return intern({.type = type, .integer = value, .range = Interval::point(value)});
}

Expr ExprPool::real(double value, DType type) {
  return intern({.type = type, .integer = std::bit_cast<int64_t>(value)});
}

Expr ExprPool::variable(const std::string& name, Interval range) {
  variable_names_.push_back(name);
  return intern(
      {.kind = ExprKind::variable, .integer = std::ssize(variable_names_) - 1, .range = range});
}

Expr ExprPool::lane(int lanes) {
  return intern({.kind = ExprKind::lane, .lanes = lanes, .range = {0, lanes - 1}});
}

Expr ExprPool::load(BufferId buffer, DType stored, Expr index, Expr mask) {
  if (is_false(mask)) return zero(compute_type(stored));
  return intern({.kind = ExprKind::load,
                 .type = compute_type(stored),
                 .cast_to = stored,
                 .integer = buffer,
                 .operands = {index, mask},
                 .range = range_of(stored)});
}

Expr ExprPool::apply(Op op, std::vector<Expr> operands) {
  const DType type = (*this)[operands.back()].type;
  if (const auto simpler = simplify_logic(op, operands)) return *simpler;
  if (type == DType::i64) {
    if (const auto simpler = simplify_index(op, operands)) return *simpler;
  }
  return unsimplified(op, gives_boolean(op) ? DType::boolean : type, std::move(operands));
}

Expr ExprPool::unsimplified(Op op, DType type, std::vector<Expr> operands) {
  const auto ranges = mapped(operands, [&](Expr operand) { return (*this)[operand].range; });
  return intern({.kind = ExprKind::apply,
                 .type = type,
                 .op = op,
                 .operands = std::move(operands),
                 .range = wrapped_to(exact_bounds(op, ranges), type)});
}

std::optional<Expr> ExprPool::simplify_logic(Op op, const std::vector<Expr>& operands) {
  const Expr first = operands.front();
  const Expr last = operands.back();
  if (op == Op::logical_and || op == Op::logical_or) {
    const int neutral = op == Op::logical_and ? 1 : 0;
    if (is_constant(first, neutral) || is_constant(last, 1 - neutral)) return last;
    if (is_constant(last, neutral) || is_constant(first, 1 - neutral) || first == last)
      return first;
  } else if (op == Op::logical_not) {
    if ((*this)[first].kind == ExprKind::constant) return boolean(is_false(first));
  } else if (op == Op::where) {
    const ExprNode& chosen = (*this)[operands[1]];
    if (is_false(first)) return last;
    if (is_true(first) || operands[1] == last) return operands[1];
    // A masked load gives 0 by itself.
    if (chosen.kind == ExprKind::load && chosen.operands[1] == first && is_constant(last, 0)) {
      return operands[1];
    }
  }
  return std::nullopt;
}

Expr ExprPool::accumulate(Op op, Expr total, Expr term) {
  const DType type = (*this)[term].type;
  if (op == Op::mul || !is_float(type)) return apply(op, {total, term});
  return intern({.kind = ExprKind::accumulate, .type = type, .op = op, .operands = {total, term}});
}

bool ExprPool::rounds_twice(Expr value, DType type) const {
  const ExprNode& from = (*this)[value];
  if (is_float(from.type))
    return from.type == DType::f64 && (type == DType::f16 || type == DType::bf16);
  // An integer that f32 cannot hold is infinite as an f16 either way.
  return type == DType::bf16 && !from.range.within({-(1 << 24), 1 << 24});
}

Expr ExprPool::cast(Expr value, DType type) {
  const ExprNode& from = (*this)[value];
  if (from.type == type) return value;
  return intern({.kind = ExprKind::cast,
                 .type = compute_type(type),
                 .cast_to = type,
                 .operands = {value},
                 .range = wrapped_to(is_float(from.type) ? Interval{} : from.range, type)});
}

Expr ExprPool::typed(Op op, DType type, std::vector<Expr> operands) {
  const DType result = op == Op::dot ? DType::i32 : op == Op::to_bits ? bits_type(type) : type;
  return intern({.kind = ExprKind::typed,
                 .type = compute_type(result),
                 .op = op,
                 .cast_to = type,
                 .operands = std::move(operands),
                 .range = range_of(result)});
}

Expr ExprPool::shuffle(Expr first, Expr second, std::vector<int64_t> lanes) {
  const ExprNode& node = (*this)[first];
  if (first == second && node.lanes == 1) return first;
  return intern({.kind = ExprKind::shuffle,
                 .type = node.type,
                 .lanes = static_cast<int>(lanes.size()),
                 .operands = {first, second},
                 .numbers = std::move(lanes),
                 .range = hull(node.range, (*this)[second].range)});
}

Expr ExprPool::reduce_lanes(Op op, Expr vector, int lanes) {
  const DType type = (*this)[vector].type;
  return intern({.kind = ExprKind::reduce_lanes,
                 .type = type,
                 .op = op,
                 .integer = lanes,
                 .operands = {vector},
                 .range = range_of(type)});
}

Expr ExprPool::fold(Op op, Expr variable, Expr start, Expr term) {
  const DType type = (*this)[term].type;
  if ((*this)[variable].kind == ExprKind::constant) return term;
  return intern({.kind = ExprKind::fold,
                 .type = type,
                 .op = op,
                 .operands = {variable, start, term},
                 .range = range_of(type)});
}

Expr ExprPool::element(Expr vector, int lane) {
  const ExprNode& node = (*this)[vector];
  return intern({.kind = ExprKind::element,
                 .type = node.type,
                 .cast_to = node.cast_to,
                 .integer = lane,
                 .operands = {vector},
                 .range = node.range});
}

Expr ExprPool::join(std::vector<Expr> elements) {
  const DType type = (*this)[elements[0]].type;
  const auto lanes = static_cast<int>(elements.size());
  return intern(
      {.kind = ExprKind::join, .type = type, .lanes = lanes, .operands = std::move(elements)});
}

Expr ExprPool::exchange(Expr value, int distance) {
  const ExprNode& node = (*this)[value];
  return intern({.kind = ExprKind::exchange,
                 .type = node.type,
                 .integer = distance,
                 .operands = {value},
                 .range = node.range});
}

bool ExprPool::is_constant(Expr expr, int64_t value) const {
  return (*this)[expr].kind == ExprKind::constant && (*this)[expr].integer == value;
}

Expr ExprPool::with_operands(Expr expr, const std::vector<Expr>& operands) {
  const ExprNode& node = (*this)[expr];
  const int number = static_cast<int>(node.integer);
  switch (node.kind) {
    case ExprKind::load: return load(number, node.cast_to, operands[0], operands[1]);
    case ExprKind::apply: return apply(node.op, operands);
    case ExprKind::accumulate: return accumulate(node.op, operands[0], operands[1]);
    case ExprKind::cast: return cast(operands[0], node.cast_to);
    case ExprKind::typed: return typed(node.op, node.cast_to, operands);
    case ExprKind::shuffle: return shuffle(operands[0], operands[1], node.numbers);
    case ExprKind::reduce_lanes: return reduce_lanes(node.op, operands[0], number);
    case ExprKind::fold: return fold(node.op, operands[0], operands[1], operands[2]);
    case ExprKind::element: return element(operands[0], number);
    case ExprKind::join: return join(operands);
    case ExprKind::exchange: return exchange(operands[0], number);
    default: {
      LinearForm form = form_of(expr);
      for (size_t i = 0; i < operands.size(); ++i) form.terms[i].first = operands[i];
      return linear(std::move(form));
    }
  }
}

Expr ExprPool::substitute(Expr expr, Replacements& replacements) {
  if (const auto known = replacements.find(expr); known != replacements.end()) return known->second;
  const ExprNode& node = (*this)[expr];
  if (node.operands.empty()) return expr;
  const auto operands =
      mapped(node.operands, [&](Expr old) { return substitute(old, replacements); });
  const Expr result = operands == node.operands ? expr : with_operands(expr, operands);
  replacements.emplace(expr, result);
  return result;
}

}  // namespace kerntune
