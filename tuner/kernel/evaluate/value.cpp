#include "tuner/kernel/evaluate/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace kerntune {
namespace {

template <typename T>
T read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <typename T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

double half_value(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = fraction * 0x1p-24;
  if (exponent == 31) {
    magnitude = fraction == 0 ? INFINITY : NAN;
  } else if (exponent > 0) {
    magnitude = (1024 + fraction) * 0x1p-25 * (1 << exponent);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t half_bits(double real) {
  const int sign = std::signbit(real) ? 0x8000 : 0;
  const double magnitude = std::abs(real);
  if (std::isnan(real)) return 0x7e00;
  if (std::isinf(real)) return sign | 0x7c00;
  if (magnitude < 0x1p-14) return sign | static_cast<int>(magnitude * 0x1p24);
  const int exponent = std::ilogb(magnitude);
  const int fraction = static_cast<int>(std::ldexp(magnitude, 10 - exponent)) - 1024;
  return sign | (exponent + 15) << 10 | fraction;
}

// Rounding and truncation never decrease, so the ends of the error bound give the new bound.
Value float_to_float(const Value& value, DType to) {
  const double real = round_to(to, value.real);
  if (value.exact() || value.unknown()) return Value::of_real(real, value.error);
  const double low = round_to(to, value.real - value.error);
  const double high = round_to(to, value.real + value.error);
  if (low == high) return Value::of_real(real);
  if (std::isinf(low) || std::isinf(high)) return Value::of_real(real, Value::kUnknown);
  return Value::of_real(real, std::max(real - low, high - real));
}

Value float_to_integer(const Value& value, DType to) {
  const int64_t integer = saturated(value.real, to);
  if (value.exact() || value.unknown()) return Value::of_integer(integer, value.error);
  return Value::of_integer(integer,
                           std::max(gap(integer, saturated(value.real - value.error, to)),
                                    gap(integer, saturated(value.real + value.error, to))));
}

template <typename Real>
double round_to_16_bits(DType type, Real real) {
  if (!std::isfinite(real)) return static_cast<double>(real);
  const FloatFormat format = format_of(type);
  const int exponent = std::ilogb(std::max<Real>(std::abs(real), format.smallest_normal));
  const Real step = std::ldexp(format.epsilon, exponent);
  const auto rounded = static_cast<double>(std::nearbyint(real / step) * step);
  return std::abs(rounded) > format.largest ? std::copysign(Value::kUnknown, rounded) : rounded;
}

// Straight to the type, because rounding twice could differ. A long double holds any i64.
Value integer_to_float(const Value& value, DType to) {
  const auto whole = static_cast<long double>(value.integer);
  const double real = to == DType::f64   ? static_cast<double>(whole)
                      : to == DType::f32 ? static_cast<float>(whole)
                                         : round_to_16_bits(to, whole);
  if (value.exact()) return Value::of_real(real);
  const double error = value.error + (std::abs(real) + value.error) * format_of(to).epsilon;
  return Value::of_real(real,
                        std::abs(real) + error <= format_of(to).largest ? error : Value::kUnknown);
}

Value integer_to_integer(const Value& value, DType to) {
  const int64_t integer = wrapped(value.integer, to);
  const Interval range = range_of(to);
  const bool may_wrap = value.error > std::min(gap(integer, range.low), gap(integer, range.high));
  return Value::of_integer(integer, may_wrap ? Value::kUnknown : value.error);
}

}  // namespace

double round_to(DType type, double real) {
  if (type == DType::f64) return real;
  return type == DType::f32 ? static_cast<float>(real) : round_to_16_bits(type, real);
}

Value convert(const Value& value, DType from, DType to) {
  if (from == to) return value;
  if (to == DType::boolean) {
    const double number = is_float(from) ? value.real : static_cast<double>(value.integer);
    const bool doubtful = value.unknown() || (!value.exact() && std::abs(number) <= value.error);
    return Value::of_integer(number != 0 ? 1 : 0, doubtful ? 1 : 0);
  }
  if (is_float(from)) return is_float(to) ? float_to_float(value, to) : float_to_integer(value, to);
  return is_float(to) ? integer_to_float(value, to) : integer_to_integer(value, to);
}

Value decode(DType type, const std::byte* element) {
  switch (type) {
    case DType::f64: return Value::of_real(read<double>(element));
    case DType::f32: return Value::of_real(read<float>(element));
    case DType::f16: return Value::of_real(half_value(read<uint16_t>(element)));
    case DType::bf16:
      return Value::of_real(std::bit_cast<float>(uint32_t{read<uint16_t>(element)} << 16));
    case DType::i64: return Value::of_integer(read<int64_t>(element));
    case DType::i32: return Value::of_integer(read<int32_t>(element));
    case DType::u32: return Value::of_integer(read<uint32_t>(element));
    case DType::i16: return Value::of_integer(read<int16_t>(element));
    case DType::u16: return Value::of_integer(read<uint16_t>(element));
    case DType::i8: return Value::of_integer(read<int8_t>(element));
    case DType::u8: return Value::of_integer(read<uint8_t>(element));
    case DType::boolean: return Value::of_integer(read<uint8_t>(element) != 0 ? 1 : 0);
  }
  return {};
}

void encode(DType type, const Value& value, std::byte* element) {
  switch (type) {
    case DType::f64: return write<double>(element, value.real);
    case DType::f32: return write<float>(element, value.real);
    case DType::f16: return write<uint16_t>(element, half_bits(value.real));
    case DType::bf16:
      return write<uint16_t>(element, std::bit_cast<uint32_t, float>(value.real) >> 16);
    case DType::i64: return write<int64_t>(element, value.integer);
    case DType::i32:
    case DType::u32: return write<uint32_t>(element, value.integer);
    case DType::i16:
    case DType::u16: return write<uint16_t>(element, value.integer);
    case DType::i8:
    case DType::u8:
    case DType::boolean: return write<uint8_t>(element, value.integer);
  }
}

Value reinterpret(const Value& value, DType from, DType to) {
  std::array<std::byte, sizeof(int64_t)> bits{};
  encode(from, value, bits.data());
  Value result = decode(to, bits.data());
  // The language promises neither a NaN's bits, nor always the sign of a zero.
  const bool is_open = is_float(from) && (std::isnan(value.real) || value.real == 0);
  if (is_open || !value.exact()) result.error = Value::kUnknown;
  return result;
}

bool admits(const Value& expected, DType type, const std::byte* element) {
  if (type == DType::boolean && read<uint8_t>(element) > 1) return false;
  if (expected.unknown()) return true;
  const Value actual = decode(type, element);
  if (!is_float(type)) return gap(actual.integer, expected.integer) <= expected.error;
  if (std::isnan(expected.real)) return std::isnan(actual.real);
  return actual.real == expected.real || std::abs(actual.real - expected.real) <= expected.error;
}

std::string describe(const Value& value, DType type) {
  std::string text = fmt::to_string(value.integer);
  if (is_float(type)) {
    text = type == DType::f64 ? fmt::to_string(value.real) : fmt::to_string<float>(value.real);
  }
  return value.exact() ? text : fmt::format("{} (within {:.2g})", text, value.error);
}

}  // namespace kerntune
