#include "tests/support/random_expression.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kerntune::random_kernel {
namespace {

// Half of what a statement may run, since reductions can stand side by side.
constexpr int64_t kIterations = 100'000;

using std::to_string;

Index take_any(Random& random, Indices& axes) {
  std::swap(axes[random.below(std::ssize(axes))], axes.back());
  Index axis = axes.back();
  axes.pop_back();
  return axis;
}

}  // namespace

std::string fill(std::string_view pattern, std::initializer_list<std::string> parts) {
  std::string text;
  const std::string* part = parts.begin();
  for (const char c : pattern) text += c == '$' ? *part++ : std::string(1, c);
  return text;
}

int64_t Expressions::room() const {
  int64_t left = kIterations;
  for (const Index& axis : scope_) left /= axis.extent;
  return std::max<int64_t>(left, 1);
}

// Names follow the depth, so reductions that stand side by side reuse them.
Index Expressions::open_axis(int64_t extent) {
  const std::string name(1, static_cast<char>('i' + scope_.size()));
  scope_.push_back({name, std::min(extent, room())});
  return scope_.back();
}

int64_t Expressions::awkward_extent(int64_t largest) {
  static constexpr std::array kBesideVectors{1, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65};
  const int64_t extent = random_.pick(kBesideVectors);
  return extent <= largest && random_.chance(0.6) ? extent : random_.between(1, largest);
}

std::string Expressions::number(int64_t low, int64_t high) {
  return to_string(random_.between(low, high));
}

std::string Expressions::ranges(const Indices& axes) {
  std::string text;
  for (const Index& axis : axes) {
    text += fill("$$ < $", {text.empty() ? "" : ", ", axis.text, to_string(axis.extent)});
  }
  return text;
}

Value Expressions::limited(const Value& value, double bound) {
  if (value.bound <= bound) return value;
  const double scale = std::exp2(std::ceil(std::log2(value.bound / bound)));
  return {fmt::format("({} / {})", value.text, scale), value.bound / scale};
}

std::string Expressions::type_of(Kind kind) {
  if (kind == Kind::boolean) return "bool";
  if (kind == Kind::integer)
    return choose({"i32", "i32", "i32", "i64", "i8", "u8", "i16", "u16", "u32"});
  if (all_f64_) return "f64";
  return random_.chance(0.8) ? "f32" : choose({"f16", "f16", "bf16", "bf16", "f64"});
}

Declared Expressions::declare(std::string_view role, Kind kind, const std::string& type,
                              const Indices& indices, std::string_view range) {
  const char* initial = role == "in" ? "A" : role == "tmp" ? "T" : "Y";
  Declared tensor{initial + to_string(tensor_count_++), kind};
  for (const Index& index : indices) tensor.shape.push_back(index.extent);
  declarations_ += fmt::format("  {} {}: {}[{}]{}\n", role, tensor.name, type,
                               fmt::join(tensor.shape, ", "), range);
  return tensor;
}

Value Expressions::read(const Declared& tensor, const Indices& indices) {
  std::string inside;
  for (const Index& index : indices) inside += (inside.empty() ? "" : ", ") + index.text;
  if (std::ranges::any_of(indices, &Index::may_stray)) {
    inside += " else " + (random_.chance(0.7) ? "0" : choose({"1", "-1", "0.5"}));
  }
  return {fill("$[$]", {tensor.name, inside}), std::max(tensor.bound, 1.0)};
}

Value Expressions::read_new_input(Kind kind, const Indices& indices) {
  const std::string type = type_of(kind);
  std::string range;
  if (kind == Kind::real && random_.chance(0.15)) range = " range(-1, -0.25)";
  if (kind == Kind::integer && random_.chance(0.6)) {
    range = type[0] == 'u' ? " range(0, 255)" : choose({" range(-3, 9)", " range(-128, 127)"});
  }
  if (random_.chance(0.15)) range += " constant";
  const Declared input = declare("in", kind, type, indices, range);
  offer(input);
  return read(input, indices);
}

// An index over some of the `unused` axes, for a tensor whose shape is still open.
Index Expressions::new_index(Indices& unused) {
  Index axis = take_any(random_, unused);
  const int64_t step = random_.between(2, 5);
  switch (random_.below(20)) {
    case 0: return {fill("$ // $", {axis.text, to_string(step)}), (axis.extent - 1) / step + 1};
    case 1: return {fill("($ + $) % $", {axis.text, number(-3, 3), to_string(step)}), step};
    case 2: return {fill("$ - $", {to_string(axis.extent - 1), axis.text}), axis.extent};
    case 3: return {fill("$ * 2 + $", {axis.text, number(0, 1)}), axis.extent * 2};
    case 4: return {fill("$ + $", {axis.text, number(-2, 2)}), axis.extent, true};
    case 5: return {fill("maximum($ - 1, 0)", {axis.text}), axis.extent};
    case 6: return {read_new_input(Kind::integer, {axis}).text, step + 3, true};
    case 7: return {fill("$ % 7", {read_new_input(Kind::integer, {axis}).text}), 7};
    case 8:
    case 9: {
      if (unused.empty()) return axis;
      const Index inner = take_any(random_, unused);
      const int64_t stride = random_.chance(0.5) ? inner.extent : 1;
      return {fill("$ * $ + $", {axis.text, to_string(stride), inner.text}),
              (axis.extent - 1) * stride + inner.extent};
    }
    default: return axis;
  }
}

Index Expressions::index_within(int64_t extent, Indices& unused) {
  if (const auto same = std::ranges::find(unused, extent, &Index::extent); same != unused.end()) {
    Index axis = *same;
    unused.erase(same);
    if (random_.chance(0.85)) return axis;
    return {fill("$ + $", {axis.text, number(-2, 2)}), extent, true};
  }
  if (scope_.empty() || random_.chance(0.15)) return {number(0, extent - 1), extent};
  const Index axis = random_.pick(scope_);
  if (axis.extent <= extent) return {axis.text, extent};
  if (random_.chance(0.3)) return {axis.text, extent, true};
  return {fill("$ % $", {axis.text, to_string(extent)}), extent};
}

Value Expressions::read_somewhere(const Declared& tensor) {
  Indices unused = scope_;
  Indices indices(tensor.shape.size());
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = index_within(tensor.shape[i], unused);
  return read(tensor, indices);
}

Value Expressions::leaf(Kind kind, bool exact) {
  if (!readable_.empty() && random_.chance(0.4)) {
    const Declared known = random_.pick(readable_);
    if (known.kind == kind && (known.exact || !exact)) return read_somewhere(known);
  }
  if (random_.chance(0.35)) return read_new_input(kind, scope_);
  // The innermost axis is always kept, so that a reduction's terms differ.
  Indices unused;
  for (const Index& axis : scope_) {
    if (&axis == &scope_.back() || random_.chance(0.7)) unused.push_back(axis);
  }
  if (random_.chance(0.08)) unused.clear();
  Indices indices;
  while (!unused.empty()) indices.push_back(new_index(unused));
  return read_new_input(kind, indices);
}

Value Expressions::any(Kind kind, int depth) {
  if (kind == Kind::real) return real(depth);
  return {kind == Kind::integer ? integer(depth) : condition(depth)};
}

Value Expressions::exact_real() {
  Value x = leaf(Kind::real, true);
  if (random_.chance(0.75)) return x;
  const std::string pattern = choose({"floor($ * 4) / 4", "($ // 0.25) / 4", "($ // 0.1) / 16",
                                      "round($ * 4) / 4", "-$", "abs($)"});
  if (all_f64_ || random_.chance(0.6)) return {fill("($)", {fill(pattern, {x.text})}), x.bound};
  return {fill("$($($))", {choose({"f16", "bf16"}), choose({"f32", "f64"}), x.text}), x.bound};
}

Value Expressions::real(int depth) {
  if (depth <= 0) return random_.chance(0.8) ? leaf(Kind::real, false) : exact_real();
  const std::string widen = all_f64_ ? "f64" : "f32";
  switch (random_.below(13)) {
    case 0:
    case 1:
    case 2: return reduction(Kind::real, depth);
    case 3:
    case 4:
    case 5: return real_function(depth);
    case 6: {
      if (all_f64_ || random_.chance(0.8))
        return {fill("($($ % 5) / 4)", {widen, integer(depth - 1)})};
      return {fill("tanh($($))", {choose({"f16", "bf16"}), integer(depth - 1)})};
    }
    case 7: {
      const Value x = leaf(Kind::real, true);
      return {fill("($ % 0.5 + $)", {x.text, condition(depth - 1)}), 1.5};
    }
    default: return real_pair(depth);
  }
}

// Each is smooth, and stays within 8 while its argument stays within 2.
Value Expressions::real_function(int depth) {
  const std::string pattern =
      choose({"exp($)",         "exp2($)",        "log(abs($) + 1)",  "log2($ + 3)",
              "sqrt($ + 3)",    "rsqrt($ + 3)",   "pow($ + 3, 1.25)", "pow($, 2)",
              "pow($, 3)",      "pow($ + 3, -2)", "pow($ + 3, 0.5)",  "pow(2, $)",
              "sin($)",         "cos($)",         "tanh($)",          "sigmoid($)",
              "erf($)",         "(-$)",           "(1 / ($ + 3))",    "maximum($, 0)",
              "(0.1 * $ - 0.3)"});
  return {fill(pattern, {limited(real(depth - 1), 2).text}), 8};
}

Value Expressions::real_pair(int depth) {
  const Value a = limited(real(depth - 1), 16);
  const Value b = limited(real(static_cast<int>(random_.below(depth))), 16);
  const double larger = std::max(a.bound, b.bound);
  switch (random_.below(9)) {
    case 8: return {fill("sin($ // $)", {exact_real().text, exact_real().text})};
    case 0:
    case 1: return {fill("($ * $)", {a.text, b.text}), a.bound * b.bound};
    case 2: return {fill("($ / (abs($) + 1))", {a.text, b.text}), a.bound};
    case 3: return {fill("$($, $)", {choose({"maximum", "minimum"}), a.text, b.text}), larger};
    case 4: return {fill("where($, $, $)", {condition(depth - 1), a.text, b.text}), larger};
    case 5: return {fill("($ * $ + $)", {a.text, a.text, b.text}), a.bound * a.bound + b.bound};
    default: return {fill("($ $ $)", {a.text, choose({"+", "-"}), b.text}), a.bound + b.bound};
  }
}

Value Expressions::reduction(Kind kind, int depth) {
  const std::string op = kind == Kind::boolean
                             ? choose({"sum", "max", "max", "min", "prod"})
                             : choose({"sum", "sum", "sum", "max", "min", "prod"});
  const size_t outer = scope_.size();
  // The compiler sees through a short loop, and then folds the first term into the start value.
  Indices axes{open_axis(random_.chance(0.2) ? random_.between(2, 3)
                                             : awkward_extent(op == "prod" ? 17 : 70))};
  if (op != "prod" && random_.chance(0.3)) axes.push_back(open_axis(awkward_extent(9)));
  Value term = any(kind, depth - 1);
  scope_.resize(outer);

  if (op == "prod" && kind == Kind::real) term = {fill("1 + $", {limited(term, 0.125).text}), 8};
  for (const Index& axis : axes) term.bound *= op == "sum" ? axis.extent : 1;
  return {fill("$($: $)", {op, ranges(axes), term.text}), term.bound};
}

std::string Expressions::integer(int depth) {
  if (depth <= 0) {
    if (!scope_.empty() && random_.chance(0.25)) return random_.pick(scope_).text;
    return leaf(Kind::integer, true).text;
  }
  const auto deeper = [&] { return integer(static_cast<int>(random_.below(depth))); };
  switch (random_.below(19)) {
    case 15: return fill("(i32($) $ $)", {deeper(), choose({"&", "|", "^", "<<", ">>"}), deeper()});
    case 16:
      return fill("(~$ $ $)",
                  {deeper(), choose({"&", "^", "<<", ">>"}), choose({"3", "0xf0", "31"})});
    case 17: {
      const auto [format, bits] = random_.pick(std::vector<std::pair<std::string, std::string>>{
          {"f16", "i16"}, {"bf16", "u16"}, {"f32", "u32"}, {"f64", "i64"}});
      if (random_.chance(0.5)) return fill("bitcast($($), $)", {format, exact_real().text, bits});
      return fill("i32(bitcast($($), $) > 0)", {bits, deeper(), format});
    }
    case 0:
    case 1: return reduction(Kind::integer, depth).text;
    case 10: return fill("($ $ $)", {condition(depth - 1), choose({"+", "-", "*"}), deeper()});
    case 11: return fill("$($, $)", {choose({"maximum", "minimum"}), condition(0), deeper()});
    case 12:
    case 2: return reduction(Kind::boolean, depth).text;
    case 3: return fill("($ $ $)", {deeper(), choose({"//", "%"}), choose({"2", "3", "8", "-3"})});
    case 4: return fill("($ $ $)", {deeper(), choose({"//", "%"}), deeper()});
    case 5:
      return fill("$($)",
                  {choose({"-", "abs", "i64", "i32", "i8", "u8", "i16", "u16", "u32"}), deeper()});
    case 6: return fill("$($, $)", {choose({"maximum", "minimum"}), deeper(), deeper()});
    case 7: return fill("where($, $, $)", {condition(depth - 1), deeper(), number(-2, 9)});
    case 8:
      return fill("$($ * 256)",
                  {choose({"i64", "i32", "i8", "u8", "i16", "u32"}), exact_real().text});
    case 9: return fill("($ * $ + $)", {deeper(), choose({"3", "1103515245"}), number(-9, 9)});
    default: return fill("($ $ $)", {deeper(), choose({"+", "-", "*"}), deeper()});
  }
}

std::string Expressions::condition(int depth) {
  const auto relation = [&] { return choose({"==", "!=", "<", "<=", ">", ">="}); };
  switch (random_.below(depth <= 0 ? 5 : 9)) {
    case 0: return leaf(Kind::boolean, true).text;
    case 1:
      return fill("($ $ $)",
                  {exact_real().text, relation(), choose({"0", "-0.5", "5", "-1000", "inf"})});
    case 2: return fill("($ $ $)", {exact_real().text, relation(), exact_real().text});
    case 3: return fill("($ $ $)", {integer(depth - 1), relation(), integer(0)});
    case 4: return fill("(1 <= $ < $)", {integer(depth - 1), number(3, 20)});
    case 5: return fill("(not $)", {condition(depth - 1)});
    case 6: return fill("bool($ % 2)", {integer(depth - 1)});
    default: return fill("($ $ $)", {condition(depth - 1), choose({"and", "or"}), condition(0)});
  }
}

}  // namespace kerntune::random_kernel
