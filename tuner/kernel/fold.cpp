#include "tuner/kernel/fold.h"

#include <algorithm>
#include <cmath>

namespace kerntune {
namespace {

using Wide = __int128;

std::optional<Wide> exact_result(Op op, int64_t a, int64_t b, int width) {
  const int64_t places = b < 0 || b > width ? width : b;
  switch (op) {
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return Wide{a} * (Wide{1} << places);
    case Op::shift_right: return Wide{a} >> places;
    case Op::neg: return -Wide{a};
    case Op::abs: return a < 0 ? -Wide{a} : a;
    case Op::add: return Wide{a} + b;
    case Op::sub: return Wide{a} - b;
    case Op::mul: return Wide{a} * b;
    case Op::floor_div: return b == -1 ? -Wide{a} : floor_div(a, b);
    case Op::mod: return b == -1 ? 0 : floor_mod(a, b);
    case Op::maximum: return std::max(a, b);
    case Op::minimum: return std::min(a, b);
    default: return std::nullopt;
  }
}

// For these operations, rounding the f64 result to f32 equals computing in f32.
std::optional<double> real_result(Op op, double a, double b) {
  switch (op) {
    case Op::neg: return -a;
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    default: return std::nullopt;
  }
}

}  // namespace

Node integer_literal(int64_t value, DType type) {
  if (type == DType::f32) return {.type = type, .real = static_cast<float>(value)};
  if (type == DType::f64) return {.type = type, .real = static_cast<double>(value)};
  return {.type = type, .integer = wrapped(value, type)};
}

Node real_literal(double value, DType type) {
  if (!is_float(type)) return {.type = type, .integer = saturated(value, type)};
  return {.type = type, .real = type == DType::f32 ? static_cast<float>(value) : value};
}

std::optional<Node> fold_cast(const Node& literal, DType to) {
  if (to == DType::f16 || to == DType::bf16) return std::nullopt;
  Node result = is_float(literal.type) ? real_literal(literal.real, to)
                                       : integer_literal(literal.integer, to);
  result.type = compute_type(to);
  return result;
}

std::optional<Folded> fold(Op op, const Node& a, const Node& b) {
  if (is_float(a.type)) {
    const std::optional<double> real = real_result(op, a.real, b.real);
    if (!real || std::isnan(*real)) return std::nullopt;
    return Folded{real_literal(*real, a.type)};
  }
  const std::optional<Wide> exact = exact_result(op, a.integer, b.integer, 8 * bytes_of(a.type));
  if (!exact) return std::nullopt;
  const Node literal = integer_literal(static_cast<int64_t>(*exact), a.type);
  return Folded{literal, literal.integer != *exact};
}

}  // namespace kerntune
