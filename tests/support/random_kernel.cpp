#include "tests/support/random_kernel.h"

#include <optional>
#include <utility>

#include "tests/support/random_expression.h"

namespace kerntune {
namespace random_kernel {
namespace {

using std::to_string;

// Draws a chain of statements, each of which reads the one before.
class Statements {
 public:
  explicit Statements(Random& random) : random_(random), expressions_(random) {}

  std::string kernel_text() && {
    if (random_.chance(0.15)) {
      write_twins();
    } else {
      write_chain();
    }
    return fill("kernel random {\n$$}\n", {expressions_.declarations(), statements_});
  }

 private:
  void write_chain() {
    const bool contracts = random_.chance(0.45);
    const int64_t count = random_.chance(contracts ? 0.7 : 0.55) ? 1 : random_.between(2, 3);
    for (int64_t i = 0; i < count; ++i) {
      is_last_ = i + 1 == count;
      expressions_.scope().clear();
      if (i > 0 || !contracts) {
        write_general();
      } else if (random_.chance(0.6)) {
        write_contraction();
      } else {
        write_convolution();
      }
    }
  }

  // One expression in two statements, as in argmax and softmax. They must agree to the last bit.
  void write_twins() {
    const Index row = open_awkward_axis(20);
    const Index column = open_awkward_axis(70);
    const std::string twin = expressions_.real(static_cast<int>(random_.between(1, 3))).text;
    const auto element = [&](const char* role, const char* type, const Indices& axes) {
      return expressions_.read(expressions_.declare(role, Kind::real, type, axes), axes).text;
    };
    const std::string best = element("tmp", expressions_.all_f64() ? "f64" : "f32", {row});
    const std::string range = Expressions::ranges({column});
    statements_ = fill("  $ = $($: $)\n", {best, random_.chance(0.5) ? "max" : "min", range, twin});
    statements_ += random_.chance(0.5)
                       ? fill("  $ = min($: where($ == $, $, 99))\n",
                              {element("out", "i32", {row}), range, twin, best, column.text})
                       : fill("  $ = $ - $\n", {element("out", "f32", {row, column}), twin, best});
  }

  Index open_awkward_axis(int64_t largest) {
    return expressions_.open_axis(expressions_.awkward_extent(largest));
  }

  Kind contraction_kind() { return random_.chance(0.85) ? Kind::real : Kind::integer; }

  void write_general() {
    const Kind kind = random_.chance(0.7)   ? Kind::real
                      : random_.chance(0.8) ? Kind::integer
                                            : Kind::boolean;
    if (previous_ && random_.chance(0.7)) {
      // As in softmax or pooling: the same shape, with one axis more or fewer.
      for (const int64_t extent : previous_->shape) expressions_.open_axis(extent);
      if (random_.chance(0.3)) open_awkward_axis(70);
    } else {
      const int64_t rank = random_.chance(0.1) ? 0 : random_.between(1, 3);
      for (int64_t i = 1; i <= rank; ++i) open_awkward_axis(i + 1 < rank ? 6 : i < rank ? 33 : 70);
    }
    const std::optional<Value> carried = read_previous();
    const Value own = expressions_.any(kind, static_cast<int>(random_.between(1, carried ? 2 : 3)));
    if (!carried || !previous_) return store(kind, own);
    // Rounding must not reach an integer, so a float carries on as one.
    if (previous_->kind != Kind::real && kind != Kind::real) {
      return store(Kind::integer, {fill("$ + $", {carried->text, own.text})});
    }
    const Value a = as_real(previous_->kind, *carried);
    const Value b = as_real(kind, own);
    store(Kind::real, {fill("($ - $)", {a.text, b.text}), a.bound + b.bound});
  }

  // One element of the last statement's tensor, or a reduction over its last dimension.
  std::optional<Value> read_previous() {
    if (!previous_) return std::nullopt;
    Indices& scope = expressions_.scope();
    if (previous_->shape.empty() || scope.empty() || random_.chance(0.65)) {
      return expressions_.read_somewhere(*previous_);
    }
    scope.pop_back();
    const Index axis = expressions_.open_axis(previous_->shape.back());
    const Value term = expressions_.read_somewhere(*previous_);
    scope.pop_back();
    return reduce(random_.chance(0.6) ? "sum" : "max", {axis}, term);
  }

  Value as_real(Kind kind, const Value& value) const {
    if (kind == Kind::real) return Expressions::limited(value, 64);
    return {fill("$($ % 5)", {expressions_.all_f64() ? "f64" : "f32", value.text}), 4};
  }

  static Value reduce(const std::string& op, const Indices& axes, Value term) {
    for (const Index& axis : axes) term.bound *= op == "sum" ? axis.extent : 1;
    return {fill("$($: $)", {op, Expressions::ranges(axes), term.text}), term.bound};
  }

  // A batched matrix product in any layout, or what is left of one without some of its axes.
  void write_contraction() {
    const Kind kind = contraction_kind();
    Indices left;
    Indices right;
    const auto share = [&](const Index& axis) {
      left.push_back(axis);
      right.push_back(axis);
    };
    if (random_.chance(0.2)) share(open_awkward_axis(3));
    if (random_.chance(0.15)) left.push_back(open_awkward_axis(3));
    if (random_.chance(0.92)) left.push_back(open_awkward_axis(40));
    if (random_.chance(0.92)) right.push_back(open_awkward_axis(70));
    const Indices outer = expressions_.scope();
    Indices inner{open_awkward_axis(70)};
    if (random_.chance(0.2)) inner.push_back(open_awkward_axis(5));
    for (const Index& axis : inner) share(axis);
    random_.shuffle(left);
    random_.shuffle(right);
    finish_contraction(kind, outer, inner, left, right);
  }

  // One or two image dimensions, with strides, dilation, padding, groups and either layout.
  void write_convolution() {
    const Kind kind = contraction_kind();
    const bool channels_last = random_.chance(0.35);
    const bool two_dimensional = random_.chance(0.75);
    Indices image;
    if (random_.chance(0.3)) image.push_back(open_awkward_axis(2));
    const auto batch_axes = std::ssize(image);
    Index feature = channels_last ? Index{} : open_awkward_axis(20);
    if (two_dimensional) image.push_back(open_awkward_axis(7));
    image.push_back(open_awkward_axis(channels_last ? 9 : 35));
    if (channels_last) feature = open_awkward_axis(35);
    const Indices outer = expressions_.scope();

    Indices inner;
    for (auto i = batch_axes; i < std::ssize(image); ++i) {
      inner.push_back(expressions_.open_axis(random_.chance(0.6) ? 3 : random_.between(1, 4)));
      image[i] = slide(image[i], inner.back());
    }
    Index channel = open_awkward_axis(9);
    inner.insert(random_.chance(0.7) ? inner.begin() : inner.end(), channel);
    Indices weights = inner;
    weights.insert(random_.chance(0.7) ? weights.begin() : weights.end(), feature);
    if (random_.chance(0.2)) {
      const int64_t group = random_.between(1, 6);
      channel = {fill("$ // $ * $ + $",
                      {feature.text, to_string(group), to_string(channel.extent), channel.text}),
                 ((feature.extent - 1) / group + 1) * channel.extent};
    }
    image.insert(channels_last ? image.end() : image.begin() + batch_axes, channel);
    finish_contraction(kind, outer, inner, image, weights);
  }

  Index slide(const Index& position, const Index& tap) {
    const int64_t stride = random_.chance(0.7) ? 1 : 2;
    const int64_t dilation = random_.chance(0.85) ? 1 : 2;
    const int64_t span = (position.extent - 1) * stride + (tap.extent - 1) * dilation + 1;
    const int64_t padding = span > 2 && random_.chance(0.6) ? 1 : 0;
    const auto times = [](const Index& axis, int64_t factor) {
      return factor == 1 ? axis.text : fill("$ * $", {axis.text, to_string(factor)});
    };
    return {fill("$ + $$", {times(position, stride), times(tap, dilation), padding ? " - 1" : ""}),
            span - 2 * padding, padding > 0};
  }

  void finish_contraction(Kind kind, const Indices& outer, const Indices& inner,
                          const Indices& left, const Indices& right) {
    const Value a = operand(kind, left);
    const Value b = operand(kind, right);
    Value term{fill("$ * $", {a.text, b.text}), a.bound * b.bound};
    std::string op = "sum";
    if (random_.chance(0.12)) {
      op = random_.chance(0.5) ? "max" : "min";
      term = {fill("$ + $", {a.text, b.text}), a.bound + b.bound};
    } else if (random_.chance(0.1)) {
      term.text = fill("where($, $, 0)", {expressions_.condition(0), term.text});
    }
    Value value = reduce(op, inner, term);
    expressions_.scope() = outer;
    if (random_.chance(0.4)) {
      const Value extra = expressions_.any(kind, static_cast<int>(random_.below(2)));
      const char* pattern = random_.chance(0.5) ? "($ + $)" : "maximum(0, $ + $)";
      value = {fill(pattern, {extra.text, value.text}), extra.bound + value.bound};
    }
    store(kind, value);
  }

  // An input, or a tmp that an elementwise statement computes first.
  Value operand(Kind kind, const Indices& indices) {
    if (random_.chance(0.88)) return expressions_.read_new_input(kind, indices);
    Indices axes;
    for (const Index& index : indices) axes.push_back({"x" + to_string(axes.size()), index.extent});
    const Value source = expressions_.read_new_input(kind, axes);
    const Declared tmp = expressions_.declare("tmp", kind, expressions_.type_of(kind), axes);
    // Exact, so that a narrow type rounds it the same way under every schedule.
    const char* pattern = kind == Kind::real ? "  $ = maximum($, -0.5)\n" : "  $ = $ * 3 - 1\n";
    statements_ += fill(pattern, {expressions_.read(tmp, axes).text, source.text});
    return expressions_.read(tmp, indices);
  }

  void store(Kind kind, Value value) {
    const Indices& axes = expressions_.scope();
    std::string type = expressions_.type_of(kind);
    // A type shows only its own precision: the last bit of a 16-bit float must not be read on.
    const bool is_narrow = type == "f16" || type == "bf16";
    if ((type == "f64" && !expressions_.all_f64()) || (is_narrow && !is_last_)) type = "f32";
    if (kind == Kind::real && is_narrow) value = Expressions::limited(value, 30'000);

    const std::string role = !is_last_ && random_.chance(0.75) ? "tmp"
                             : random_.chance(0.2)             ? "inout"
                                                               : "out";
    Declared target = expressions_.declare(role, kind, type, axes);
    const std::string element = expressions_.read(target, axes).text;
    if (role == "inout") {
      const char* pattern = kind == Kind::boolean ? "$ != $" : "$ * 2 + $";
      value = {fill(pattern, {element, value.text}), value.bound + 2};
    }
    statements_ += fill("  $ = $\n", {element, value.text});
    target.bound = value.bound;
    target.exact = kind != Kind::real;
    expressions_.offer(target);
    previous_ = std::move(target);
  }

  Random& random_;
  Expressions expressions_;
  std::optional<Declared> previous_;
  bool is_last_ = false;
  std::string statements_;
};

}  // namespace
}  // namespace random_kernel

std::string random_kernel_text(Random& random) {
  return random_kernel::Statements(random).kernel_text();
}

}  // namespace kerntune
