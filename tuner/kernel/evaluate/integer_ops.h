// Wrapping integer arithmetic. `type` is i32 or i64. An integer has an error only if it stems from
// an inexact float.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune::integer_ops {

inline Value wrapped(DType type, uint64_t bits, double error) {
  const bool narrow = type == DType::i32;
  const int64_t integer = narrow ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
  if (error == 0) return Value::of_integer(integer);
  const double reach = std::abs(static_cast<double>(integer)) + error;
  const bool bounded = reach < (narrow ? 0x1p31 : 0x1p52);
  return Value::of_integer(integer, bounded ? error : Value::kUnknown);
}

inline Value add(DType type, const Value& a, const Value& b) {
  return wrapped(type, static_cast<uint64_t>(a.integer) + b.integer, a.error + b.error);
}

inline Value subtract(DType type, const Value& a, const Value& b) {
  return wrapped(type, static_cast<uint64_t>(a.integer) - b.integer, a.error + b.error);
}

inline Value multiply(DType type, const Value& a, const Value& b) {
  const double error = a.exact() && b.exact() ? 0
                                              : gap(a.integer, 0) * b.error +
                                                    gap(b.integer, 0) * a.error + a.error * b.error;
  return wrapped(type, static_cast<uint64_t>(a.integer) * b.integer, error);
}

inline Value negate(DType type, const Value& a) { return subtract(type, Value{}, a); }
inline Value abs(DType type, const Value& a) {
  return a.integer < 0 ? negate(type, a) : wrapped(type, a.integer, a.error);
}

inline Value floor_divide(DType type, const Value& a, const Value& b) {
  const double error = a.exact() && b.exact() ? 0 : Value::kUnknown;
  if (b.integer == 0) return Value::of_integer(0, error);
  if (b.integer == -1) return wrapped(type, 0 - static_cast<uint64_t>(a.integer), error);
  return Value::of_integer(floor_div(a.integer, b.integer), error);
}

inline Value modulo(const Value& a, const Value& b) {
  const bool trivial = b.integer == 0 || b.integer == -1;
  return Value::of_integer(trivial ? 0 : floor_mod(a.integer, b.integer),
                           a.exact() && b.exact() ? 0 : Value::kUnknown);
}

inline Value bitwise(Op op, DType type, const Value& a, const Value& b) {
  const double error = a.exact() && b.exact() ? 0 : Value::kUnknown;
  const auto bits = static_cast<uint64_t>(a.integer);
  const bool shifts_out = b.integer < 0 || b.integer >= 8 * bytes_of(type);
  switch (op) {
    case Op::bit_and: return wrapped(type, bits & b.integer, error);
    case Op::bit_or: return wrapped(type, bits | b.integer, error);
    case Op::bit_xor: return wrapped(type, bits ^ b.integer, error);
    case Op::shift_left: return wrapped(type, shifts_out ? 0 : bits << b.integer, error);
    case Op::shift_right: return wrapped(type, a.integer >> (shifts_out ? 63 : b.integer), error);
    default: throw std::logic_error("not an operation on integers");
  }
}

// `winner`, with a bound that covers `loser` overtaking it.
inline Value contested(const Value& winner, const Value& loser) {
  if (loser.exact()) return winner;
  return Value::of_integer(
      winner.integer, std::max(winner.error, loser.error - gap(winner.integer, loser.integer)));
}

inline Value maximum(const Value& a, const Value& b) {
  return a.integer < b.integer ? contested(b, a) : contested(a, b);
}

inline Value minimum(const Value& a, const Value& b) {
  return b.integer < a.integer ? contested(b, a) : contested(a, b);
}

// `chosen`, with a bound that also covers `other`.
inline Value either(const Value& chosen, const Value& other) {
  const double reach = gap(chosen.integer, other.integer) + other.error;
  return Value::of_integer(chosen.integer, std::max(chosen.error, reach));
}

}  // namespace kerntune::integer_ops
