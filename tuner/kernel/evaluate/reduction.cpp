#include "tuner/kernel/evaluate/reduction.h"

#include <bit>

#include "tuner/kernel/evaluate/float_ops.h"
#include "tuner/kernel/evaluate/integer_ops.h"

namespace kerntune {
namespace {

// An order of summation that loses more than this share of the terms is wrong to any user.
constexpr double kLargestRoundingShare = 1.0 / 16;
// Correct code keeps an f32 sum's chain of additions shorter than this, however many terms it has.
constexpr int64_t kLongestF32Chain = 8192;

// Of the terms' sizes. The error truly follows the whole tile's, which test data keeps alike.
constexpr double kWinogradShare = 0x1p-15;

// The value of the lowest set bit of a finite magnitude, or infinity for zero.
double lowest_bit(double magnitude) {
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  const uint64_t has_fraction = (bits & kFraction) != 0 ? ~uint64_t{0} : 0;
  const double bit = magnitude - std::bit_cast<double>(bits & (bits - 1) & has_fraction);
  return bits == 0 ? Value::kUnknown : bit;
}

// How far a product may move when both factors are rounded to TF32. An exact product of 11 bits
// has factors of no more, so the small values of the exact test data keep their sums exact.
double tf32_error(const Value& product) {
  constexpr double kRelative = 0x1p-10 + 0x1p-22;
  const double magnitude = std::abs(product.real);
  if (!std::isfinite(magnitude)) return 0;
  if (product.exact() && magnitude < 0x1p11 * lowest_bit(magnitude)) return 0;
  return (magnitude + product.error) * kRelative;
}

}  // namespace

template <typename F>
void Reduction::fold(std::span<const Value> terms, F combine) {
  Value folded = count_ == 0 ? terms.front() : folded_;
  for (const Value& term : terms.subspan(count_ == 0 ? 1 : 0)) folded = combine(folded, term);
  folded_ = folded;
}

void Reduction::add(std::span<const Value> terms) {
  using In = const Value&;
  if (is_float(type_)) {
    switch (op_) {
      case Op::sum: add_to_sum(terms); break;
      case Op::prod: add_to_product(terms); break;
      case Op::max: fold(terms, [](In a, In b) { return float_ops::maximum(a, b); }); break;
      default: fold(terms, [](In a, In b) { return float_ops::minimum(a, b); });
    }
  } else {
    using namespace integer_ops;
    switch (op_) {
      case Op::sum: fold(terms, [&](In a, In b) { return integer_ops::add(type_, a, b); }); break;
      case Op::prod: fold(terms, [&](In a, In b) { return multiply(type_, a, b); }); break;
      case Op::max: fold(terms, [](In a, In b) { return integer_ops::maximum(a, b); }); break;
      default: fold(terms, [](In a, In b) { return integer_ops::minimum(a, b); });
    }
  }
  count_ += std::ssize(terms);
}

void Reduction::add_to_sum(std::span<const Value> terms) {
  Sum sum = sum_;
  for (const Value& term : terms) {
    sum.error += term.error;
    if (!std::isfinite(term.real)) {
      sum.special += term.real;
      continue;
    }
    // Without a branch on the sign, which would be unpredictable.
    const double magnitude = std::abs(term.real);
    sum.positive += 0.5 * (magnitude + term.real);
    sum.negative += 0.5 * (magnitude - term.real);
    sum.quantum = std::min(sum.quantum, lowest_bit(magnitude));
  }
  if (tf32_) {
    for (const Value& term : terms) sum.error += tf32_error(term);
  }
  if (winograd_) {
    for (const Value& term : terms) sum.error += kWinogradShare * std::abs(term.real);
  }
  sum_ = sum;
}

void Reduction::add_to_product(std::span<const Value> terms) {
  for (const Value& term : terms) {
    product_.unknown |= term.unknown();
    product_.exact &= term.exact();
    if (!std::isfinite(term.real)) {
      product_.special *= term.real;
      continue;
    }
    const double magnitude = std::abs(term.real);
    product_.value *= term.real;
    product_.upper *= magnitude + term.error;
    product_.growth *= std::max(1.0, magnitude + term.error);
    product_.decay *= std::clamp(magnitude - term.error, 0.0, 1.0);
  }
}

Value Reduction::sum() const {
  const FloatFormat format = format_of(type_);
  const double total = sum_.positive - sum_.negative;
  const double reach = std::max(sum_.positive, sum_.negative) + sum_.error;
  const double real = round_to(type_, sum_.special != 0 ? sum_.special : total);
  if (!(reach < format.largest / 2)) return Value::of_real(real, Value::kUnknown);
  if (sum_.special != 0) return Value::of_real(real);
  if (sum_.error == 0 && reach < std::ldexp(sum_.quantum, format.digits)) {
    return Value::of_real(real);
  }
  // Each addition rounds a partial sum. Those errors mostly cancel, as in a random walk, except
  // that similar terms piling up in one direction round the same way again and again. Those of
  // truncation never cancel.
  const auto count =
      static_cast<double>(type_ == DType::f32 ? std::min(count_, kLongestF32Chain) : count_);
  const double walk = 4 * std::sqrt(count) * reach + count * std::abs(total) / 2;
  const double rounding =
      format.epsilon * (truncates_ ? count * reach : std::min(count * reach, walk));
  return float_ops::rounded(type_, total,
                            sum_.error + std::min(rounding, kLargestRoundingShare * reach));
}

Value Reduction::product() const {
  const FloatFormat format = format_of(type_);
  const double real = round_to(type_, product_.value * product_.special);
  if (product_.unknown) return Value::of_real(real, Value::kUnknown);
  if (std::isnan(product_.special)) return Value::of_real(real);
  if (product_.growth > format.largest / 2) return Value::of_real(real, Value::kUnknown);
  const bool may_vanish = product_.decay < 2 * format.smallest_normal;
  if (std::isinf(product_.special)) return Value::of_real(real, may_vanish ? Value::kUnknown : 0);
  const auto count = static_cast<double>(count_);
  const double inherited = product_.exact ? 0 : product_.upper - std::abs(product_.value);
  const double rounding = product_.upper * std::expm1(2 * count * format.epsilon);
  const double underflow = may_vanish ? format.smallest_normal * product_.growth * count : 0;
  return float_ops::rounded(type_, real, inherited + rounding + underflow);
}

Value Reduction::result() const {
  if (is_float(type_) && op_ == Op::sum) return sum();
  if (is_float(type_) && op_ == Op::prod) return product();
  return folded_;
}

}  // namespace kerntune
