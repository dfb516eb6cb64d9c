#include "tuner/python/object.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kerntune::python {
namespace {

[[noreturn]] void fail_to_be(std::string_view wanted, const Object& value) {
  throw InputError(fmt::format("expected {}, not {}", wanted, type_of(value)));
}

}  // namespace

void Steps::fail() const {
  throw InputError(fmt::format("it takes more than the limit of {} steps", limit_));
}

// A total order for keys, in which equal numbers are alike whatever their types.
bool Order::operator()(const Object& a, const Object& b) const {
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) {
    const auto exactly = [](const Object& value) -> long double {
      return value.is_integer() ? static_cast<long double>(value.integer()) : value.number();
    };
    return std::isnan(b.number()) ? !std::isnan(a.number()) : exactly(a) < exactly(b);
  }
  if (a.held.index() != b.held.index()) return a.held.index() < b.held.index();
  if (const auto* text = a.as<Object::Text>()) return **text < **b.as<Object::Text>();
  if (a.as<Object::Dict>() != nullptr) throw InputError("dicts and sets cannot be compared");
  const Items& left = **a.as<Object::List>();
  const Items& right = **b.as<Object::List>();
  // Comparing both ways at each level of nested lists would take exponential time.
  const auto is_list = [](const Object& item) { return item.as<Object::List>() != nullptr; };
  if (std::ranges::any_of(left, is_list)) throw InputError("lists of lists cannot be compared");
  return std::ranges::lexicographical_compare(left, right, *this);
}

int64_t Object::integer() const {
  if (const auto* whole = as<int64_t>()) return *whole;
  if (const auto* flag = as<bool>()) return *flag ? 1 : 0;
  fail_to_be("an integer", *this);
}

double Object::number() const {
  if (const auto* real = as<double>()) return *real;
  if (!is_integer()) fail_to_be("a number", *this);
  return static_cast<double>(integer());
}

bool Object::truth() const {
  return std::visit(
      [](const auto& value) {
        if constexpr (std::is_arithmetic_v<std::decay_t<decltype(value)>>) {
          return value != 0;
        } else {
          return !value->empty();
        }
      },
      held);
}

Object::List Object::items(Steps& steps) const {
  if (const auto* list = as<List>()) {
    steps.take(std::ssize(**list));
    return *list;
  }
  const auto* dict = as<Dict>();
  if (dict == nullptr) fail_to_be("a list", *this);
  steps.take(std::ssize(**dict));
  Items keys;
  for (const auto& [key, value] : **dict) keys.push_back(key);
  return std::make_shared<const Items>(std::move(keys));
}

Object make_text(std::string text) {
  return {std::make_shared<const std::string>(std::move(text))};
}
Object make_list(Items items) { return {std::make_shared<const Items>(std::move(items))}; }

std::string to_text(const Object& value) {
  if (const auto* text = value.as<Object::Text>()) return **text;
  if (const auto* flag = value.as<bool>()) return *flag ? "True" : "False";
  if (value.is_integer()) return std::to_string(value.integer());
  if (!value.is_number()) fail_to_be("a number or a string", value);
  const std::string digits = fmt::to_string(value.number());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string to_literal(const Object& value) {
  if (value.is_number()) {
    if (value.is_integer() && value.integer() == INT64_MIN) return "(-9223372036854775807 - 1)";
    const std::string text = to_text(value);
    return std::isfinite(value.number()) && text != "-0.0" ? text : "float('" + text + "')";
  }
  std::string literal = "'";
  for (const char c : to_text(value)) {
    if (c == '\'' || c == '\\' || c == '\n') literal += '\\';
    literal += c == '\n' ? 'n' : c;
  }
  return literal + "'";
}

std::string_view type_of(const Object& value) {
  constexpr std::array<std::string_view, 6> kNames{"an integer", "a bool", "a float",
                                                   "a string",   "a list", "a dict or set"};
  return kNames[value.held.index()];
}

int64_t truncated(double value) {
  if (std::abs(value) < 0x1p63) return static_cast<int64_t>(value);
  throw Undefined(fmt::format("{} is no 64-bit integer", value));
}

void weigh(const Object& value, Steps& steps) {
  if (const auto* text = value.as<Object::Text>()) steps.take(std::ssize(**text));
  if (const auto* list = value.as<Object::List>()) {
    steps.take(std::ssize(**list));
    for (const Object& item : **list) weigh(item, steps);
  }
}

}  // namespace kerntune::python
