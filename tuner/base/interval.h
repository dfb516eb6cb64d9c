#pragma once

#include <bit>
#include <cstdint>
#include <limits>

namespace kerntune {

// Division and remainder that round towards minus infinity. `b` is not 0, and a / b fits.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a, b) + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// These round up and down. Both give 1 for a value below 1.
constexpr int64_t power_of_two_from(int64_t value) {
  return std::bit_ceil<uint64_t>(value < 1 ? 1 : value);
}
constexpr int64_t power_of_two_up_to(int64_t value) {
  return std::bit_floor<uint64_t>(value < 1 ? 1 : value);
}
constexpr bool is_power_of_two(int64_t value) { return std::has_single_bit<uint64_t>(value); }

// The values a wrapping 64-bit integer may take, both ends included. An operation that could wrap
// gives the whole range, which is the default.
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  static constexpr Interval point(int64_t value) { return {value, value}; }
  constexpr bool is_point() const { return low == high; }
  constexpr bool is_whole() const { return *this == Interval{}; }
  constexpr bool within(Interval outer) const { return outer.low <= low && high <= outer.high; }
  constexpr bool operator==(const Interval&) const = default;
};

Interval operator+(Interval a, Interval b);
Interval operator-(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
// As in the kernel language: a zero divisor gives 0.
Interval floor_div(Interval a, Interval b);
Interval floor_mod(Interval a, Interval b);
Interval minimum(Interval a, Interval b);
Interval maximum(Interval a, Interval b);
// The smallest interval that holds both.
Interval hull(Interval a, Interval b);

}  // namespace kerntune
