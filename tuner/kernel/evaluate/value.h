// The evaluator's numbers: a value, and how far correct generated code may stray from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "tuner/kernel/dtype.h"

namespace kerntune {

struct Value {
  // The error of a value about which nothing is known, not even that it is a number.
  static constexpr double kUnknown = std::numeric_limits<double>::infinity();

  double real = 0;      // For a float type, already rounded to it.
  int64_t integer = 0;  // For an integer or boolean type.
  // Correct code gives a result at most this far away. It is 0 or kUnknown for NaN and infinities,
  // and 1 for a boolean that could go either way.
  double error = 0;
  // Tells how an inexact float was computed, unless it is 0. See same_bits().
  uint64_t identity = 0;

  static Value of_real(double real, double error = 0) { return {real, 0, error}; }
  static Value of_integer(int64_t integer, double error = 0) { return {0, integer, error}; }
  bool exact() const { return error == 0; }
  bool unknown() const { return error == kUnknown; }
};

// Whether correct code gives one and the same number for two inexact floats, because they are the
// same operations on the same values.
inline bool same_bits(const Value& a, const Value& b) {
  return a.identity != 0 && a.identity == b.identity && !a.unknown() && !b.unknown();
}

// What a device may do differently from IEEE 754. The defaults are a CPU's.
struct Arithmetic {
  // For exp, pow and the like: a vector library's 4, and the evaluator's own libm.
  double function_ulps = 5;
  double division_ulps = 0;         // For f32 `/` and sqrt.
  bool flushes_subnormals = false;  // Of f32, to zero.
  // Tensor cores may add the terms of an f32 sum of products by truncating, not rounding.
  bool truncates_products = false;
  // They may also round the factors to 11 significant bits.
  bool tf32 = false;
  // An f32 sum of products over two axes of extent 3, and others, may be computed in tiles.
  bool winograd = false;

  bool operator==(const Arithmetic&) const = default;
};

// To the nearest value of a float type, ties to even.
double round_to(DType type, double real);
// The language's cast from the compute type `from` to any type.
Value convert(const Value& value, DType from, DType to);
// The same bits as another type of that size.
Value reinterpret(const Value& value, DType from, DType to);

// One stored element. `encode` takes a value that the type holds.
Value decode(DType type, const std::byte* element);
void encode(DType type, const Value& value, std::byte* element);

// Whether correct code could have stored `element` where the evaluator gives `expected`.
bool admits(const Value& expected, DType type, const std::byte* element);
// For messages: "1.5", or "1.5 (within 2e-07)".
std::string describe(const Value& value, DType type);

// |a - b|, without overflow.
inline double gap(int64_t a, int64_t b) {
  return static_cast<double>(a < b ? static_cast<uint64_t>(b) - a : static_cast<uint64_t>(a) - b);
}

}  // namespace kerntune
