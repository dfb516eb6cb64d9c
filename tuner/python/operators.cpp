#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/interval.h"
#include "tuner/python/object.h"

namespace kerntune::python {
namespace {

[[noreturn]] void overflow() { throw Undefined("an integer needs more than 64 bits"); }

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return result;
}

int64_t on_integers(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  if ((op == Operator::shift_left || op == Operator::shift_right) && b < 0) {
    throw Undefined("a shift is negative");
  }
  switch (op) {
    case Operator::add:
      if (__builtin_add_overflow(a, b, &result)) overflow();
      return result;
    case Operator::subtract:
      if (__builtin_sub_overflow(a, b, &result)) overflow();
      return result;
    case Operator::multiply: return checked_product(a, b);
    case Operator::floor_divide: return b == -1 ? checked_product(a, b) : floor_div(a, b);
    case Operator::modulo: return b == -1 ? 0 : floor_mod(a, b);
    case Operator::power: return integer_power(a, b);
    case Operator::shift_left: return a == 0 ? 0 : checked_product(a, integer_power(2, b));
    case Operator::shift_right: return a >> std::min<int64_t>(b, 63);
    case Operator::bit_and: return a & b;
    case Operator::bit_or: return a | b;
    default: return a ^ b;
  }
}

// It has the divisor's sign.
double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double on_reals(Operator op, double a, double b) {
  switch (op) {
    case Operator::add: return a + b;
    case Operator::subtract: return a - b;
    case Operator::multiply: return a * b;
    case Operator::divide: return a / b;
    case Operator::floor_divide: return std::round((a - real_modulo(a, b)) / b);
    case Operator::modulo: return real_modulo(a, b);
    case Operator::power:
      if (const double result = std::pow(a, b); std::isfinite(result)) return result;
      throw Undefined(fmt::format("{} ** {} is no finite number", a, b));
    default: throw InputError("shifts and bitwise operators take integers, not floats");
  }
}

Object on_numbers(Operator op, const Object& a, const Object& b) {
  const bool divides = op >= Operator::divide && op <= Operator::modulo;
  if (divides && b.number() == 0) throw Undefined("division by zero");
  const bool stays_whole = a.is_integer() && b.is_integer() && op != Operator::divide &&
                           (op != Operator::power || b.integer() >= 0);
  if (stays_whole) return {on_integers(op, a.integer(), b.integer())};
  return {on_reals(op, a.number(), b.number())};
}

template <typename Sequence>
Object joined(const Sequence& a, const Sequence& b, int64_t times, Steps& steps) {
  const int64_t each = std::ssize(a) + std::ssize(b);
  times = each == 0 ? 0 : std::clamp<int64_t>(times, 0, INT32_MAX);
  steps.take(each * times);
  Sequence all;
  for (int64_t done = 0; done < times; ++done) {
    all.insert(all.end(), a.begin(), a.end());
    all.insert(all.end(), b.begin(), b.end());
  }
  return {std::make_shared<const Sequence>(std::move(all))};
}

template <typename Sequence>
Object on_sequence(Operator op, const Sequence& a, const Object& b, Steps& steps) {
  if (op == Operator::multiply) return joined<Sequence>(a, {}, b.integer(), steps);
  const auto* other = b.as<std::shared_ptr<const Sequence>>();
  if (op == Operator::add && other != nullptr) return joined(a, **other, 1, steps);
  throw InputError("a list or a string can only be added to another, or repeated");
}

bool is_nan(const Object& value) { return value.is_number() && std::isnan(value.number()); }

bool are_equal(const Object& a, const Object& b) {
  return !is_nan(a) && !Order()(a, b) && !Order()(b, a);
}

bool holds(const Object& container, const Object& item, Steps& steps) {
  if (const auto* dict = container.as<Object::Dict>()) return (*dict)->contains(item);
  const auto* text = container.as<Object::Text>();
  if (const auto* part = item.as<Object::Text>(); text != nullptr && part != nullptr) {
    steps.take(std::ssize(**text) * std::ssize(**part));
    return (*text)->find(**part) != std::string::npos;
  }
  return std::ranges::any_of(*container.items(steps), [&](const Object& other) {
    weigh(other, steps);
    return are_equal(item, other);
  });
}

bool compare(Operator op, const Object& a, const Object& b, Steps& steps) {
  weigh(a, steps);
  if (op >= Operator::in) return holds(b, a, steps) == (op == Operator::in);
  if (op <= Operator::not_equal) return are_equal(a, b) == (op == Operator::equal);
  if (a.held.index() != b.held.index() && !(a.is_number() && b.is_number())) {
    throw InputError(fmt::format("{} cannot be compared with {}", type_of(a), type_of(b)));
  }
  if (is_nan(a) || is_nan(b)) return false;
  const bool is_strict = op == Operator::less || op == Operator::greater;
  const bool ascends = (op <= Operator::less_equal) == is_strict;
  return (ascends ? Order()(a, b) : Order()(b, a)) == is_strict;
}

Object item_of(const Object& container, const Object& key, Steps& steps) {
  if (const auto* dict = container.as<Object::Dict>()) {
    weigh(key, steps);
    const auto found = (*dict)->find(key);
    if (found == (*dict)->end()) throw Undefined("a dict lacks the key");
    return found->second;
  }
  const auto* list = container.as<Object::List>();
  if (list == nullptr) throw InputError(fmt::format("{} has no items", type_of(container)));
  const int64_t size = std::ssize(**list);
  const int64_t at = key.integer();
  if (at >= -size && at < size) return (**list)[at < 0 ? at + size : at];
  throw Undefined(fmt::format("a list of {} has no item {}", size, at));
}

}  // namespace

Object apply(Operator op, const Object& a, const Object& b, Steps& steps) {
  if (op >= Operator::equal) return {compare(op, a, b, steps)};
  if (op == Operator::index) return item_of(a, b, steps);
  if (op == Operator::multiply && a.is_number() && !b.is_number()) return apply(op, b, a, steps);
  if (const auto* text = a.as<Object::Text>()) return on_sequence(op, **text, b, steps);
  if (const auto* list = a.as<Object::List>()) return on_sequence(op, **list, b, steps);
  return on_numbers(op, a, b);
}

}  // namespace kerntune::python
