#include "tuner/kernel/evaluate/float_ops.h"

#include <stdexcept>

namespace kerntune::float_ops {
namespace {

double division_ulps(DType type, const Arithmetic& arithmetic) {
  return type == DType::f32 ? arithmetic.division_ulps : 0;
}

bool identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }
bool may_be_zero(const Value& a) { return std::abs(a.real) <= a.error; }
Value unknown(DType type, double real) { return {round_to(type, real), 0, Value::kUnknown}; }

// Libraries may flush a subnormal result to zero.
double library_error(DType type, double magnitude, double ulps) {
  const FloatFormat format = format_of(type);
  return ulps == 0 ? 0 : ulps * format.epsilon * magnitude + format.smallest_normal;
}

// Bounds `f`, which is monotonic in each operand, by its values at the operands' extremes.
template <typename F>
Value monotonic(DType type, double ulps, const Value& a, const Value& b, F f) {
  const double real = f(a.real, b.real);
  if (a.unknown() || b.unknown()) return unknown(type, real);
  const double held = round_to(type, real);
  double error = 0;
  const auto widen = [&](double x, double y) {
    const double corner = f(x, y);
    if (std::isfinite(held) && std::isfinite(corner)) {
      error = std::max(error, std::abs(corner - real));
    } else if (!identical(round_to(type, corner), held)) {
      error = Value::kUnknown;
    }
  };
  if (!a.exact() || !b.exact()) {
    for (const double x : {a.real - a.error, a.real + a.error}) {
      widen(x, b.real - b.error);
      if (!b.exact()) widen(x, b.real + b.error);
    }
  }
  if (!std::isfinite(held)) return Value::of_real(held, error);
  if (error == Value::kUnknown) return unknown(type, real);
  return rounded(type, real, error + library_error(type, std::abs(real) + error, ulps));
}

template <typename F>
Value monotonic(DType type, double ulps, const Value& a, F f) {
  return monotonic(type, ulps, a, Value{}, [&](double x, double) { return f(x); });
}

// For sin and cos, whose slope is at most 1.
Value periodic(DType type, double ulps, const Value& a, double real) {
  if (std::isnan(real)) return Value::of_real(real, a.error);
  return rounded(type, real, a.error + library_error(type, std::abs(real) + a.error, ulps));
}

// For a function that never falls, and whose results need no rounding.
template <typename F>
Value stepped(const Value& a, F f) {
  const double real = f(a.real);
  if (a.exact() || a.unknown()) return Value::of_real(real, a.error);
  return Value::of_real(real, std::max(real - f(a.real - a.error), f(a.real + a.error) - real));
}

// Python's `//`, with each step rounded to `type`.
double floored_quotient(DType type, double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  double quotient = round_to(type, round_to(type, a - rest) / b);
  if (rest != 0 && (rest < 0) != (b < 0)) quotient = round_to(type, quotient - 1);
  if (quotient == 0) return std::copysign(0, a / b);
  const double whole = std::floor(quotient);
  return quotient - whole > 0.5 ? whole + 1 : whole;
}

}  // namespace

Value multiply_bounded(DType type, const Value& a, const Value& b) {
  const double product = a.real * b.real;
  if (a.unknown() || b.unknown()) return unknown(type, product);
  if (std::isnan(a.real) || std::isnan(b.real)) return Value::of_real(product);
  if (std::isinf(a.real) || std::isinf(b.real)) {
    const Value& other = std::isinf(a.real) ? b : a;
    return Value::of_real(product, !other.exact() && may_be_zero(other) ? Value::kUnknown : 0);
  }
  const double held = round_to(type, product);
  // A fused multiply-add may come back from an overflow.
  if (std::isinf(held)) return unknown(type, product);
  const double error = std::abs(a.real) * b.error + std::abs(b.real) * a.error + a.error * b.error;
  if (error > 0) return rounded(type, product, error);
  return Value::of_real(held, std::abs(std::fma(a.real, b.real, -held)));
}

Value divide(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic) {
  const double quotient = a.real / b.real;
  // The sign of a zero depends on the order of a sum's terms, and decides that of the infinity.
  const bool surely_nan = std::isnan(quotient) && a.exact() && b.exact();
  if (may_be_zero(b) && !surely_nan) return unknown(type, quotient);
  return monotonic(type, division_ulps(type, arithmetic), a, b,
                   [](double x, double y) { return x / y; });
}

Value floor(const Value& a) {
  return stepped(a, [](double x) { return std::floor(x); });
}

Value round(const Value& a) {
  return stepped(a, [](double x) { return std::nearbyint(x); });
}

Value floor_divide(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic) {
  const double real = floored_quotient(type, a.real, b.real);
  const Value quotient = divide(type, a, b, arithmetic);
  if (quotient.unknown()) return unknown(type, real);
  // How far the steps may stray from the true quotient. Under a half, rounding mends that.
  const double stray =
      (division_ulps(type, arithmetic) + 2) * format_of(type).epsilon * std::abs(quotient.real);
  const bool is_sure = division_ulps(type, arithmetic) == 0 || !(stray >= 0.5);
  if (a.exact() && b.exact() && is_sure) return Value::of_real(real);
  if (!std::isfinite(real) || std::isinf(b.real)) return unknown(type, real);
  const double reach = quotient.error + stray + format_of(type).smallest_normal;
  const Value whole = floor(Value::of_real(quotient.real, reach));
  return rounded(type, real, whole.error + std::abs(whole.real - real));
}

Value modulo(DType type, const Value& a, const Value& b) {
  double real = std::fmod(a.real, b.real);
  if (real != 0 && (real < 0) != (b.real < 0)) real += b.real;
  if (a.exact() && b.exact()) return rounded(type, real, 0);
  const Value multiple = floor(divide(type, a, b));
  if (multiple.unknown() || !std::isfinite(real) || std::isinf(b.real)) return unknown(type, real);
  const double jump = multiple.exact() ? 0 : std::abs(b.real) + b.error;
  const double slack = std::abs(real) * format_of(type).epsilon;
  return rounded(type, real, jump + a.error + std::abs(multiple.real) * b.error + slack);
}

Value power(DType type, const Value& a, const Value& b, const Arithmetic& arithmetic) {
  const bool near_pole = may_be_zero(a) && b.real - b.error < 0;
  // A negative base gives a number at integer exponents only.
  const bool may_be_nan = a.real - a.error < 0 && !b.exact();
  if (near_pole || may_be_nan) return unknown(type, std::pow(a.real, b.real));
  return monotonic(type, arithmetic.function_ulps, a, b,
                   [](double x, double y) { return std::pow(x, y); });
}

Value function(Op op, DType type, const Value& a, const Arithmetic& arithmetic) {
  const double ulps = arithmetic.function_ulps;
  const auto library = [&](auto f) { return monotonic(type, ulps, a, f); };
  switch (op) {
    case Op::exp: return library([](double x) { return std::exp(x); });
    case Op::exp2: return library([](double x) { return std::exp2(x); });
    case Op::log: return library([](double x) { return std::log(x); });
    case Op::log2: return library([](double x) { return std::log2(x); });
    case Op::tanh: return library([](double x) { return std::tanh(x); });
    case Op::erf: return library([](double x) { return std::erf(x); });
    case Op::sqrt:
      return monotonic(type, division_ulps(type, arithmetic), a,
                       [](double x) { return std::sqrt(x); });
    case Op::rsqrt:
      if (may_be_zero(a)) return unknown(type, 1 / std::sqrt(a.real));
      return library([](double x) { return 1 / std::sqrt(x); });
    case Op::sigmoid:
      return monotonic(type, ulps + 2, a, [](double x) { return 1 / (1 + std::exp(-x)); });
    case Op::sin: return periodic(type, ulps, a, std::sin(a.real));
    case Op::cos: return periodic(type, ulps, a, std::cos(a.real));
    default: throw std::logic_error("not a function of one float");
  }
}

Value either(const Value& chosen, const Value& other) {
  const double apart = identical(chosen.real, other.real) ? 0 : std::abs(chosen.real - other.real);
  if (std::isnan(apart)) return Value::of_real(chosen.real, Value::kUnknown);
  // The factor makes up for the rounding of `apart` itself.
  return Value::of_real(chosen.real, std::max(chosen.error, (apart + other.error) * (1 + 0x1p-50)));
}

}  // namespace kerntune::float_ops
