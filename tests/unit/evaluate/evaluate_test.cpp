#include <fmt/format.h>

#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/catch.h"
#include "tuner/kernel/evaluate/evaluator.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune {
namespace {

constexpr double kInf = INFINITY;
using Numbers = std::vector<double>;

// Each input repeats its numbers for as long as the tensor is.
struct Subject {
  Subject(const std::string& body, std::map<std::string, Numbers> numbers,
          const Arithmetic& arithmetic = {})
      : kernel(parse_kernels("kernel k {\n" + body + "\n}").front()),
        inputs(std::move(numbers)),
        evaluator(
            kernel,
            [this](TensorId id, auto offsets, auto values) {
              const Tensor& tensor = kernel.tensors[id];
              const Numbers& cycle = inputs.at(tensor.name);
              for (size_t i = 0; i < offsets.size(); ++i) {
                const double number = cycle[offsets[i] % cycle.size()];
                values[i] = is_float(tensor.type) ? Value::of_real(round_to(tensor.type, number))
                                                  : Value::of_integer(static_cast<int64_t>(number));
              }
            },
            {}, arithmetic) {}

  // The last argument's elements.
  std::vector<Value> result() {
    const TensorId id = kernel.argument_count() - 1;
    std::vector<int64_t> offsets(kernel.tensors[id].elements());
    std::iota(offsets.begin(), offsets.end(), 0);
    return evaluator.evaluate(id, offsets);
  }

  Numbers numbers() {
    Numbers all;
    for (const Value& value : result()) all.push_back(value.real + value.integer);
    return all;
  }

  Kernel kernel;
  std::map<std::string, Numbers> inputs;
  Evaluator evaluator;
};

// `expression` of the scalars a and b, which have type `in`, stored as type `out`.
Value scalar(const std::string& in, const std::string& out, std::string expression, double a,
             double b = 0) {
  for (size_t at = 0; (at = expression.find('$', at)) != std::string::npos;) {
    expression.replace(at, 2, expression[at + 1] == 'a' ? "X[0]" : "X[1]");
  }
  const std::string body = "in X: " + in + "[2]\nout Y: " + out + "[]\nY[] = " + expression;
  return Subject(body, {{"X", {a, b}}}).result().front();
}

int64_t i32(const std::string& expression, double a, double b = 0) {
  return scalar("i32", "i32", expression, a, b).integer;
}
Value f32(const std::string& expression, double a, double b = 0) {
  return scalar("f32", "f32", expression, a, b);
}

Value reduced(const std::string& op, int64_t terms, const Numbers& cycle) {
  const std::string n = std::to_string(terms);
  return Subject("in X: f32[" + n + "]\nout Y: f32[]\nY[] = " + op + "(i < " + n + ": X[i])",
                 {{"X", cycle}})
      .result()
      .front();
}

bool admits_f32(const Value& expected, float actual) {
  return admits(expected, DType::f32, reinterpret_cast<const std::byte*>(&actual));
}

TEST_CASE("integers wrap") {
  CHECK(i32("$a + $b", INT32_MAX, 1) == INT32_MIN);
  CHECK(i32("$a - $b", INT32_MIN, 1) == INT32_MAX);
  CHECK(i32("$a * $b", 65536, 65537) == 65536);
  CHECK(i32("-$a", INT32_MIN) == INT32_MIN);
  CHECK(i32("abs($a)", INT32_MIN) == INT32_MIN);
  CHECK(i32("$a // $b", INT32_MIN, -1) == INT32_MIN);
  CHECK(i32("$a % $b", INT32_MIN, -1) == 0);
  CHECK(scalar("i64", "i64", "$a // $b", -0x1p63, -1).integer == INT64_MIN);
  CHECK(scalar("i64", "i64", "$a * $b", 0x1p62, 6).integer == INT64_MIN);
  CHECK(scalar("i8", "i32", "$a * $b", -128, -128).integer == 16384);
}

TEST_CASE("integer division floors, and a zero divisor gives 0") {
  CHECK(i32("$a // $b", -7, 2) == -4);
  CHECK(i32("$a // $b", 7, -2) == -4);
  CHECK(i32("$a % $b", -7, 2) == 1);
  CHECK(i32("$a % $b", 7, -2) == -1);
  CHECK(i32("$a // $b", 7, 0) == 0);
  CHECK(i32("$a % $b", 7, 0) == 0);
  CHECK(scalar("i32", "f32", "$a / $b", 7, 2).real == 3.5);
}

TEST_CASE("float division and remainder follow the divisor's sign") {
  CHECK(f32("$a // $b", -7.5, 2).real == -4);
  CHECK(f32("$a // $b", 1, 0.1).real == 9);
  CHECK(f32("$a // $b", -5.5, kInf).real == -1);
  CHECK(f32("$a // $b", 6, 0.2).exact());
  CHECK(f32("$a % $b", -7.5, 2).real == 0.5);
  CHECK(f32("$a % $b", 7.5, -2).real == -0.5);
  CHECK(f32("$a % $b", -6, 2).real == 0);
  CHECK(std::isnan(f32("$a % $b", 1, 0).real));
  CHECK(f32("$a / $b", 1, 0).real == kInf);
}

TEST_CASE("a float becomes an integer by truncating and saturating") {
  const auto cast = [](const char* type, double a) { return scalar("f64", type, "$a", a).integer; };
  CHECK(cast("i32", -2.9) == -2);
  CHECK(cast("i32", 3e9) == INT32_MAX);
  CHECK(cast("i32", -kInf) == INT32_MIN);
  CHECK(cast("i32", NAN) == 0);
  CHECK(cast("i64", 0x1p63) == INT64_MAX);
  CHECK(cast("i8", 200) == 127);
  CHECK(cast("i8", -200) == -128);
  CHECK(cast("u8", -1) == 0);
  CHECK(cast("u8", 300) == 255);
  CHECK(cast("bool", NAN) == 1);
  CHECK(cast("bool", 0.5) == 1);
  CHECK(cast("bool", -0.0) == 0);
}

TEST_CASE("an integer narrows by wrapping") {
  CHECK(i32("i8($a)", 200) == -56);
  CHECK(i32("u8($a)", -1) == 255);
  CHECK(scalar("i64", "i32", "$a", 0x1p32 + 5).integer == 5);
  CHECK(scalar("i32", "bool", "$a", 256).integer == 1);
  CHECK(scalar("i32", "f32", "$a", 16777217).real == 16777216);
}

TEST_CASE("16-bit floats round once, to nearest even") {
  CHECK(f32("f16($a)", 2049).real == 2048);
  CHECK(f32("f16($a)", 2051).real == 2052);
  CHECK(f32("f16($a)", 65519).real == 65504);
  CHECK(f32("f16($a)", 65520).real == kInf);
  CHECK(f32("f16($a)", 0x1p-25).real == 0);
  CHECK(f32("f16($a)", 0x3p-25).real == 0x1p-23);
  CHECK(f32("bf16($a)", 257).real == 256);
  CHECK(f32("bf16($a)", 259).real == 260);
  CHECK(scalar("f64", "f16", "$a", 2049 + 1e-9).real == 2050);
  CHECK(scalar("i32", "bf16", "$a", 0x1p25 + 0x1p17 + 1).real == 0x1p25 + 0x1p18);
  CHECK(f32("f16($a)", 2049).exact());
}

TEST_CASE("every 16-bit pattern survives decoding, rounding and encoding") {
  const DType type = GENERATE(DType::f16, DType::bf16);
  int changed = 0;
  for (int pattern = 0; pattern <= UINT16_MAX; ++pattern) {
    auto bits = static_cast<uint16_t>(pattern);
    const Value value = decode(type, reinterpret_cast<std::byte*>(&bits));
    if (std::isnan(value.real)) continue;
    encode(type, Value::of_real(round_to(type, value.real)), reinterpret_cast<std::byte*>(&bits));
    changed += bits != pattern ? 1 : 0;
  }
  CHECK(changed == 0);
  const uint16_t one = type == DType::f16 ? 0x3c00 : 0x3f80;
  CHECK(decode(type, reinterpret_cast<const std::byte*>(&one)).real == 1);
}

TEST_CASE("any non-zero byte is true, but a result must be 0 or 1") {
  const std::byte two{2};
  CHECK(decode(DType::boolean, &two).integer == 1);
  CHECK_FALSE(admits(Value::of_integer(1), DType::boolean, &two));
}

TEST_CASE("extremes pass NaN on, and comparisons with it are false") {
  CHECK(std::isnan(f32("maximum($a, $b)", NAN, 1).real));
  CHECK(std::isnan(f32("minimum($a, $b)", 1, NAN).real));
  CHECK(std::isnan(reduced("max", 3, {1, NAN, 2}).real));
  CHECK(std::isnan(reduced("min", 3, {NAN, 1, 2}).real));
  CHECK(reduced("max", 3, {-3, -1, -2}).real == -1);
  CHECK(f32("where($a < $b or $a >= $b or $a == $a, 1, 2)", NAN, 1).real == 2);
  CHECK(f32("where($a != $a and not $b > 1, 1, 2)", NAN, 1).real == 1);
  CHECK(admits_f32(f32("sqrt($a)", -1), NAN));
  CHECK_FALSE(admits_f32(f32("sqrt($a)", -1), 0));
  CHECK_FALSE(admits_f32(f32("exp($a)", 1), NAN));
}

TEST_CASE("functions have their usual values, within a few ulp") {
  const auto [expression, expected] = GENERATE(table<const char*, float>({
      {"exp($a)", 1.6487212707F},
      {"exp2($a)", 1.4142135624F},
      {"log($a)", -0.6931471806F},
      {"log2($a)", -1},
      {"sqrt($a)", 0.7071067812F},
      {"rsqrt($a)", 1.4142135624F},
      {"pow($a, $b)", 0.125F},
      {"sin($a)", 0.4794255386F},
      {"cos($a)", 0.8775825619F},
      {"tanh($a)", 0.4621171573F},
      {"sigmoid($a)", 0.6224593312F},
      {"erf($a)", 0.5204998778F},
      {"floor(-$a)", -1},
      {"abs(-$a)", 0.5F},
  }));
  CAPTURE(expression);
  const Value value = f32(expression, 0.5, 3);
  CHECK(admits_f32(value, expected));
  CHECK_FALSE(admits_f32(value, expected * 1.00001F));
}

TEST_CASE("infinities are certain when they are far from the edge") {
  CHECK(f32("exp($a * $b)", 20.1, 10.1).real == kInf);
  CHECK(f32("exp($a * $b)", 20.1, 10.1).exact());
  CHECK(f32("log($a)", 0).real == -kInf);
  CHECK(admits_f32(f32("sigmoid($a)", -200), 0));
  CHECK(reduced("sum", 2, {kInf, 1}).real == kInf);
  CHECK(std::isnan(reduced("sum", 2, {kInf, -kInf}).real));
  CHECK(reduced("sum", 3, {3e38, 3e38, -3e38}).unknown());
}

TEST_CASE("a multiply-add may be fused or not") {
  const float a = 1 + 0x1p-12F;
  const float b = -(1 + 0x1p-11F);
  const Value value = f32("$a * $a + $b", a, b);
  CHECK(admits_f32(value, 0));
  CHECK(admits_f32(value, 0x1p-24F));
  CHECK_FALSE(admits_f32(value, 0x1p-22F));
}

TEST_CASE("a discontinuity inside the bound admits both sides, and no more") {
  // exp(0) may be a few ulp off 1.
  const Value chosen = f32("where(exp($a) < 1, 10, 20)", 0);
  CHECK((admits_f32(chosen, 10) && admits_f32(chosen, 20)));
  CHECK_FALSE(admits_f32(chosen, 40));
  CHECK(f32("where(exp($a) < 1, 10, 20)", 1).exact());
  CHECK(f32("floor(exp($a))", 0).error == 1);
  CHECK(f32("floor(exp($a))", 1).exact());
  CHECK(scalar("f32", "i32", "i32(exp($a)) * 3", 0).error == 3);
  CHECK(f32("f16(exp($a) * 2049)", 0).error == 2);
  CHECK(f32("f16(exp($a) * 2048)", 0).exact());
  CHECK(f32("X[i32(exp($a)) else 0]", 0).unknown());
  CHECK(f32("1 / (exp($a) - 1)", 0).unknown());
  CHECK(f32("where(exp($a) < 1 and $b > 0, 1, 2)", 0, 0).exact());
  CHECK(f32("sqrt(maximum(-exp($a), 0))", 0).exact());
}

TEST_CASE("an inexact value equals itself, and nothing else surely") {
  CHECK(f32("tanh($a) == maximum(tanh($b), tanh($a))", 0.3, 0.2).exact());
  CHECK(f32("exp($a * 0.1) < exp($b * 0.1)", 0.3, 0.3).exact());
  CHECK(f32("$a * 0.1 - min(k < 2: X[k] * 0.1)", 0.3, 0.7).exact());
  CHECK_FALSE(f32("tanh($a) == maximum(tanh($b), tanh($a))", 0.3, 0.30000004).exact());
  CHECK_FALSE(f32("tanh($a) == maximum(tanh($a), $b)", 0.3, std::tanh(0.3) - 3e-8).exact());
  CHECK_FALSE(f32("sum(k < 2: X[k] * 0.1) == sum(k < 2: X[1 - k] * 0.1)", 0.3, 0.7).exact());
}

TEST_CASE("a sum of small integers is exact, however long") {
  const Value value = reduced("sum", 4096 * 4096, {-1, -1, 2});
  CHECK(value.real == -1);
  CHECK(value.exact());
  CHECK_FALSE(reduced("sum", 3, {0x1p24, 1, 1}).exact());
}

TEST_CASE("an inexact sum admits the worst order of its terms") {
  const int terms = GENERATE(10, 1000, 8000);
  float running = 0;
  for (int i = 0; i < terms; ++i) running += 0.1F;
  const Value value = reduced("sum", terms, {0.1});
  CHECK(admits_f32(value, running));
  CHECK_FALSE(admits_f32(value, running * 0.95F));
}

TEST_CASE("a product is bounded unless some order overflows") {
  CHECK(admits_f32(reduced("prod", 4, {1.5, -2}), 9));
  CHECK_FALSE(admits_f32(reduced("prod", 4, {1.5, -2}), 9.001F));
  CHECK(reduced("prod", 4, {1e30, 1e-30}).unknown());
}

TEST_CASE("a GPU's arithmetic widens only the bounds that it must") {
  const auto value = [](const std::string& expression, const Numbers& x, const Arithmetic& device) {
    return Subject("in X: f32[2]\nout Y: f32[]\nY[] = " + expression, {{"X", x}}, device)
        .result()
        .front();
  };
  const Arithmetic loose{.function_ulps = 17, .division_ulps = 3, .flushes_subnormals = true};
  CHECK(value("X[0] / X[1]", {3, 2}, {}).exact());
  CHECK(admits_f32(value("X[0] / X[1]", {3, 2}, loose), 1.5F + 2 * 0x1p-23F));
  CHECK(admits_f32(value("floor(X[0] / X[1])", {6, 3}, loose), 1));
  CHECK(value("X[0] // X[1]", {6, 3}, loose).exact());
  CHECK(admits_f32(value("sqrt(X[0])", {4}, loose), 2 + 3 * 0x1p-22F));
  CHECK(admits_f32(value("pow(X[0], X[1])", {2, 3}, loose), 8 + 16 * 0x1p-20F));
  CHECK_FALSE(admits_f32(value("pow(X[0], X[1])", {2, 3}, {}), 8 + 16 * 0x1p-20F));
  CHECK(admits_f32(value("X[0] * X[1]", {0x1p-70, 0x1p-70}, loose), 0));
  CHECK_FALSE(admits_f32(value("X[0] * X[1]", {0x1p-70, 0x1p-70}, {}), 0));
  CHECK(value("X[0] + X[1]", {3, 2}, loose).exact());

  const Arithmetic tf32{.truncates_products = true, .tf32 = true};
  const std::string products = "sum(i < 4096: X[0] * X[i % 2])";
  CHECK(value(products, {-0.25, 0.5}, tf32).exact());
  CHECK(admits_f32(value(products, {1 + 0x1p-12}, tf32), 4096));
  CHECK_FALSE(admits_f32(value("sum(i < 16: X[0])", {1 + 0x1p-12}, tf32), 16));
}

TEST_CASE("the bound of a sum on tensor cores covers truncation") {
  // The first half of the terms builds up a large sum, and the second takes it down again.
  const float term = 1 + 0x1p-23F * 1023;
  const int count = 1 << 14;
  float truncated = 0;
  for (int i = 0; i < count; ++i) {
    const double sum = double{truncated} + (i < count / 2 ? term : -term);
    truncated = static_cast<float>(sum);
    if (std::abs(truncated) > std::abs(sum)) truncated = std::nextafter(truncated, 0.0F);
  }
  const auto bound = [&](const Arithmetic& device) {
    const std::string body =
        "in X: f32[2]\nout Y: f32[]\nY[] = sum(h < 2, i < 8192: X[h] * abs(X[0] / X[1]))";
    return Subject(body, {{"X", {term, -term}}}, device).result().front();
  };
  CHECK(admits_f32(bound({.truncates_products = true}), truncated));
  CHECK_FALSE(admits_f32(bound({}), truncated));
}

TEST_CASE("loads give their else value outside the tensor, in any one dimension") {
  Subject subject("in X: f32[2, 2]\nout Y: f32[2, 3]\nY[i, j] = X[i, j - 1 else -i - 7]",
                  {{"X", {1, 2, 3, 4}}});
  CHECK(subject.numbers() == Numbers{-7, 1, 2, -8, 3, 4});
  Subject gather("in I: i32[4]\nin X: f32[3]\nout Y: f32[4]\nY[i] = X[I[i] else 0]",
                 {{"I", {2, -1, 0, 3}}, {"X", {5, 6, 7}}});
  CHECK(gather.numbers() == Numbers{7, 0, 5, 0});
}

TEST_CASE("reductions nest, stand side by side and may ignore their axis") {
  Subject subject(
      "in X: i32[2, 3]\nout Y: i32[2]\n"
      "Y[i] = sum(j < 3: X[i, j] * max(k < 2: X[k, j])) + prod(j < 3: X[i, j]) + sum(j < 300: 1)",
      {{"X", {1, 5, 3, 4, 2, 6}}});
  CHECK(subject.numbers() == Numbers{47 + 15 + 300, 62 + 48 + 300});
}

TEST_CASE("a store converts, also to a tmp") {
  Subject subject("in X: f32[2]\ntmp T: i8[2]\nout Y: f32[2]\nT[i] = X[i]\nY[i] = T[1 - i] / 2",
                  {{"X", {1.9, 500}}});
  CHECK(subject.numbers() == Numbers{63.5, 0.5});
}

TEST_CASE("an inout tensor holds its old values until its statement") {
  Subject subject(
      "inout X: f32[2]\ntmp Old: f32[]\nout Y: f32[]\n"
      "Old[] = X[0]\nX[i] = 2 * X[i] + 1\nY[] = 100 * X[0] + Old[]",
      {{"X", {3, 4}}});
  CHECK(subject.numbers() == Numbers{703});
}

TEST_CASE("sampling a huge kernel computes only what the samples need, once") {
  Subject subject(
      "in X: f32[1000000, 1000]\ntmp S: f32[1000000]\nout Y: f32[1000000, 1000]\n"
      "S[i] = sum(j < 1000: X[i, j])\nY[i, j] = S[i] + j",
      {{"X", {1}}});
  CHECK(subject.evaluator.evaluate(1, std::array<int64_t, 1>{999'999'999})[0].real == 1999);
  const int64_t first = subject.evaluator.work();
  CHECK(subject.evaluator.evaluate(1, std::array<int64_t, 1>{999'999'005})[0].real == 1005);
  CHECK(first < 100'000);
  CHECK(subject.evaluator.work() - first < first / 10);
}

TEST_CASE("a weight may round at another scale, but a dropped term still shows") {
  const Numbers scores{0.3, -0.4, 0.9, 0.1, 1.7, -0.2, 0.6, 1.1};
  const Value expected = Subject(R"(in S: f32[8]
    tmp M: f32[]
    out Y: f32[]
    M[] = max(j < 8: S[j])
    Y[] = sum(j < 8: f16(exp(S[j] - M[]))))",
                                 {{"S", scores}})
                             .result()[0];
  const auto is_admitted_without = [&](size_t dropped) {
    float peak = -INFINITY;
    float total = 0;
    for (size_t j = 0; j < scores.size(); ++j) {
      const auto score = static_cast<float>(scores[j]);
      total *= std::exp(peak - std::max(peak, score));
      peak = std::max(peak, score);
      if (j != dropped) total += static_cast<float>(round_to(DType::f16, std::exp(score - peak)));
    }
    return admits(expected, DType::f32, reinterpret_cast<const std::byte*>(&total));
  };
  CHECK(is_admitted_without(scores.size()));
  for (size_t j = 0; j < scores.size(); ++j) CHECK_FALSE(is_admitted_without(j));
}

TEST_CASE("a chain of stencils does not take exponential work") {
  std::string declarations = "in T0: f64[200]\n";
  std::string statements;
  for (int stage = 1; stage <= 40; ++stage) {
    declarations += fmt::format("{} T{}: f64[200]\n", stage == 40 ? "out" : "tmp", stage);
    statements +=
        fmt::format("T{0}[i] = T{1}[i - 1 else 0] + T{1}[i + 1 else 0]\n", stage, stage - 1);
  }
  CHECK(Subject(declarations + statements, {{"T0", {1}}}).numbers()[100] == 0x1p40);
}

}  // namespace
}  // namespace kerntune
