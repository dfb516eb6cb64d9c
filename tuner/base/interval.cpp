#include "tuner/base/interval.h"

#include <algorithm>
#include <initializer_list>

namespace kerntune {
namespace {

using Wide = __int128;

Interval spanning(std::initializer_list<Wide> values) {
  const auto [low, high] = std::minmax(values);
  const Interval whole;
  if (low < whole.low || high > whole.high) return whole;
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Wide quotient(int64_t a, int64_t b) { return b == -1 ? -Wide{a} : floor_div(a, b); }

}  // namespace

Interval operator+(Interval a, Interval b) {
  return spanning({Wide{a.low} + b.low, Wide{a.high} + b.high});
}

Interval operator-(Interval a, Interval b) {
  return spanning({Wide{a.low} - b.high, Wide{a.high} - b.low});
}

Interval operator*(Interval a, Interval b) {
  return spanning(
      {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
}

Interval floor_div(Interval a, Interval b) {
  if (b.low > 0 || b.high < 0) {
    return spanning({quotient(a.low, b.low), quotient(a.low, b.high), quotient(a.high, b.low),
                     quotient(a.high, b.high)});
  }
  Interval result = Interval::point(0);
  if (b.high > 0) result = hull(result, floor_div(a, Interval{1, b.high}));
  if (b.low < 0) result = hull(result, floor_div(a, Interval{b.low, -1}));
  return result;
}

Interval floor_mod(Interval a, Interval b) {
  if (b.is_point() && b.low > 0 && floor_div(a.low, b.low) == floor_div(a.high, b.low)) {
    return {floor_mod(a.low, b.low), floor_mod(a.high, b.low)};
  }
  Interval result{b.low < 0 ? b.low + 1 : 0, b.high > 0 ? b.high - 1 : 0};
  if (a.low >= 0) result.high = std::min(result.high, a.high);
  return result;
}

Interval minimum(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high)};
}

Interval maximum(Interval a, Interval b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

}  // namespace kerntune
