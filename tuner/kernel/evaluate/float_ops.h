// Float arithmetic with error bounds. `type` is f32 or f64.
//
// Correct code rounds +, -, / and sqrt as IEEE 754 does, so exact operands give an exact result. It
// may leave a product unrounded inside a sum, and strays as its Arithmetic allows. Any product is
// allowed that here, since a daemon of an earlier release sends code that fuses more.
#pragma once

#include <algorithm>
#include <cmath>

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune::float_ops {

// `real` as `type` holds it. Unless `error` is 0, the bound grows by the rounding.
inline Value rounded(DType type, double real, double error) {
  if (type == DType::f32) real = static_cast<float>(real);
  if (error == 0) return Value::of_real(real);
  const FloatFormat format = format_of(type);
  error += std::max(std::abs(real) + error, format.smallest_normal) * format.epsilon;
  const bool finite = std::abs(real) + error <= format.largest;
  return Value::of_real(real, finite ? error : Value::kUnknown);
}

inline Value negate(const Value& a) { return {-a.real, 0, a.error, 0 - a.identity}; }

inline Value add(DType type, const Value& a, const Value& b) {
  const double error = a.error + b.error;
  const bool absorbed =
      error != Value::kUnknown && !(std::isfinite(a.real) && std::isfinite(b.real));
  return rounded(type, a.real + b.real, absorbed ? 0 : error);
}

inline Value subtract(DType type, const Value& a, const Value& b) {
  return same_bits(a, b) ? Value{} : add(type, a, negate(b));
}

// The general case of multiply().
Value multiply_bounded(DType type, const Value& a, const Value& b);

inline Value multiply(DType type, const Value& a, const Value& b) {
  const double product = a.real * b.real;
  const double single = static_cast<float>(product);
  if (type == DType::f32 && a.error + b.error == 0 && std::isfinite(single)) {
    return Value::of_real(single, std::abs(product - single));
  }
  return multiply_bounded(type, a, b);
}

inline Value maximum(const Value& a, const Value& b) {
  if (std::isnan(a.real)) return a;
  if (std::isnan(b.real)) return b;
  const Value& high = a.real < b.real ? b : a;
  const Value& low = a.real < b.real ? a : b;
  if (high.real - low.real > high.error + low.error || same_bits(a, b)) return high;
  if (low.exact()) return Value::of_real(high.real, high.error);
  if (low.unknown()) return Value::of_real(high.real, Value::kUnknown);
  return Value::of_real(high.real, std::max(high.error, low.error - (high.real - low.real)));
}

inline Value minimum(const Value& a, const Value& b) {
  return negate(maximum(negate(a), negate(b)));
}

Value divide(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic = {});
Value floor(const Value& a);
Value round(const Value& a);
Value floor_divide(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic);
Value modulo(DType type, const Value& a, const Value& b);
Value power(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic);
// Any of Op::exp to Op::erf but Op::pow.
Value function(Op op, DType type, const Value& a, const Arithmetic& arithmetic);
// `chosen`, with a bound that also covers `other`.
Value either(const Value& chosen, const Value& other);

}  // namespace kerntune::float_ops
