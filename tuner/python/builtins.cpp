#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "tuner/python/object.h"

namespace kerntune::python {
namespace {

using Arguments = std::span<const Object>;

constexpr size_t kAny = SIZE_MAX;

Object range(Arguments given, Steps& steps) {
  const int64_t first = given.size() > 1 ? given[0].integer() : 0;
  const int64_t end = given[given.size() > 1 ? 1 : 0].integer();
  const int64_t step = given.size() > 2 ? given[2].integer() : 1;
  if (step == 0) throw Undefined("a range's step is 0");
  Items items;
  for (int64_t at = first; step > 0 ? at < end : at > end;) {
    steps.take();
    items.push_back({at});
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return make_list(std::move(items));
}

template <Operator kBeats>
Object extreme(Arguments given, Steps& steps) {
  const Object::List list = given.size() == 1 ? given[0].items(steps) : nullptr;
  const Arguments items = list ? Arguments(*list) : given;
  if (items.empty()) throw Undefined("an empty list has no min or max");
  const Object* best = items.data();
  for (const Object& item : items) {
    if (apply(kBeats, item, *best, steps).truth()) best = &item;
  }
  return *best;
}

template <Operator kStep, int64_t kStart>
Object fold(Arguments given, Steps& steps) {
  Object total{kStart};
  const Object::List items = given[0].items(steps);
  for (const Object& item : *items) total = apply(kStep, total, item, steps);
  return total;
}

template <bool kSought>
Object seek(Arguments given, Steps& steps) {
  return {(std::ranges::count(*given[0].items(steps), kSought, &Object::truth) > 0) == kSought};
}

template <typename Number>
Number parsed(const std::string& text, Steps& steps) {
  steps.take(std::ssize(text));
  Number number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (fault == std::errc() && end == text.data() + text.size()) return number;
  throw Undefined("a string is not a number");
}

template <double (*kRound)(double)>
Object rounded(Arguments given, Steps& /*steps*/) {
  return {given[0].is_integer() ? given[0].integer() : truncated(kRound(given[0].number()))};
}

Object to_integer(Arguments given, Steps& steps) {
  const auto* text = given[0].as<Object::Text>();
  return text != nullptr ? Object{parsed<int64_t>(**text, steps)} : rounded<trunc>(given, steps);
}

Object to_real(Arguments given, Steps& steps) {
  const auto* text = given[0].as<Object::Text>();
  return {text != nullptr ? parsed<double>(**text, steps) : given[0].number()};
}

Object to_string(Arguments given, Steps& steps) {
  weigh(given[0], steps);
  return make_text(to_text(given[0]));
}

template <double (*kFunction)(double)>
Object real(Arguments given, Steps& /*steps*/) {
  const double result = kFunction(given[0].number());
  if (std::isfinite(result)) return {result};
  throw Undefined(fmt::format("a function has no finite value at {}", given[0].number()));
}

Object absolute(Arguments given, Steps& steps) {
  return given[0].number() < 0 ? apply(Operator::subtract, {}, given[0], steps) : given[0];
}

Object common_divisor(Arguments given, Steps& steps) {
  return {std::gcd(absolute(given.first(1), steps).integer(),
                   absolute(given.last(1), steps).integer())};
}

Object power(Arguments given, Steps& steps) {
  return apply(Operator::power, given[0], given[1], steps);
}

Object length(Arguments given, Steps& steps) {
  const auto* text = given[0].as<Object::Text>();
  return {int64_t{text != nullptr ? std::ssize(**text) : std::ssize(*given[0].items(steps))}};
}

Object listed(Arguments given, Steps& steps) { return {given[0].items(steps)}; }
Object truth(Arguments given, Steps& /*steps*/) { return {given[0].truth()}; }

Object sorted(Arguments given, Steps& steps) {
  Items items = *given[0].items(steps);
  std::ranges::stable_sort(items, [&](const Object& a, const Object& b) {
    steps.take();
    weigh(a, steps);
    return Order()(a, b);
  });
  return make_list(std::move(items));
}

Object members(Arguments given, Steps& steps) {
  Entries entries;
  const Object::List items = *sorted(given, steps).as<Object::List>();
  for (const Object& item : *items) entries.emplace_hint(entries.end(), item, item);
  return {std::make_shared<const Entries>(std::move(entries))};
}

constexpr std::array<Builtin, 30> kBuiltins{{
    {"range", 1, 3, range},
    {"arange", 1, 3, range},
    {"len", 1, 1, length},
    {"list", 1, 1, listed},
    {"tuple", 1, 1, listed},
    {"set", 1, 1, members},
    {"sorted", 1, 1, sorted},
    {"min", 1, kAny, extreme<Operator::less>},
    {"max", 1, kAny, extreme<Operator::greater>},
    {"sum", 1, 1, fold<Operator::add, 0>},
    {"prod", 1, 1, fold<Operator::multiply, 1>},
    {"any", 1, 1, seek<true>},
    {"all", 1, 1, seek<false>},
    {"int", 1, 1, to_integer},
    {"float", 1, 1, to_real},
    {"bool", 1, 1, truth},
    {"str", 1, 1, to_string},
    {"abs", 1, 1, absolute},
    {"pow", 2, 2, power},
    {"gcd", 2, 2, common_divisor},
    {"round", 1, 1, rounded<nearbyint>},
    {"ceil", 1, 1, rounded<ceil>},
    {"floor", 1, 1, rounded<floor>},
    {"sqrt", 1, 1, real<sqrt>},
    {"exp", 1, 1, real<exp>},
    {"log", 1, 1, real<log>},
    {"log2", 1, 1, real<log2>},
    {"log10", 1, 1, real<log10>},
    {"sin", 1, 1, real<sin>},
    {"cos", 1, 1, real<cos>},
}};

}  // namespace

const Builtin* builtin_named(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found == kBuiltins.end() ? nullptr : found;
}

}  // namespace kerntune::python
