// Values that the language promises, in each dialect and under several schedules.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tests/property/support/checks.h"
#include "tests/property/values/known_data.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {
namespace {

constexpr double kInf = INFINITY;

std::string each_dialect() { return GENERATE(as<std::string>(), "gcc", "clang", "opencl", "cuda"); }

// The outputs under the heuristic's schedule, a random one, and on a CPU those given.
std::vector<Tensors> outputs_of(const std::string& body, const Tensors& inputs,
                                const std::vector<std::string>& cpu_schedules = {}) {
  const std::string name = each_dialect();
  UNSCOPED_INFO(name);
  Dialect dialect(name);
  const Kernel kernel = kernel_of(body);
  Random random(seeds(1)[0]);
  std::vector<std::string> schedules = random_schedules(kernel, dialect.target(), 1, random);
  for (const std::string& schedule : cpu_schedules) {
    if (!dialect.target().is_gpu()) schedules.push_back(positional_schedule(kernel, schedule));
  }
  std::vector<Tensors> outputs;
  outputs.reserve(schedules.size());
  for (const std::string& schedule : schedules)
    outputs.push_back(dialect.run(kernel, schedule, inputs));
  return outputs;
}

// As text, which tells -0 from 0 and lets NaN equal itself.
std::string exactly(Numbers numbers) {
  std::ranges::replace_if(
      numbers, [](double number) { return std::isnan(number); }, NAN);
  return fmt::to_string(fmt::join(numbers, " "));
}

Numbers spread(int count) {
  Random random(7);
  Numbers numbers(count);
  for (double& number : numbers) number = 6 * random.uniform() - 3;
  return numbers;
}

TEST_CASE("a max over a condition keeps its first term") {
  Numbers x(1026);
  x[10] = 7;
  Numbers expected(1024);
  expected[8] = expected[9] = expected[10] = 1;
  for (const Tensors& outputs :
       outputs_of("in X: f32[1026]\nin Z: f32[1024]\nout Y: i32[1024]\n"
                  "Y[i] = max(k < 3: X[i + k] > 5 and Z[i] > 0)",
                  {{"X", x}, {"Z", {1}}}, {"Y: i/8 k:unroll i%8:vector"})) {
    CHECK(outputs.at("Y") == expected);
  }
}

TEST_CASE("a constant limit passes on NaN, and the second of two zeros wins") {
  for (const Tensors& outputs :
       outputs_of("in X: f32[8]\nout A: f32[8]\nout B: f32[8]\nout C: f32[8]\n"
                  "A[i] = maximum(0, X[i])\nB[i] = maximum(X[i], 0)\nC[i] = minimum(X[i], 6)",
                  {{"X", {NAN, -0.0, 0, -1, 7, kInf, -kInf, 2}}})) {
    CHECK(exactly(outputs.at("A")) == "nan -0 0 0 7 inf 0 2");
    CHECK(exactly(outputs.at("B")) == "nan 0 0 0 7 inf 0 2");
    CHECK(exactly(outputs.at("C")) == "nan -0 0 -1 6 6 -inf 2");
  }
}

TEST_CASE("tanh and erf are within 4 ulp on a CPU, and keep their ends") {
  Numbers x{NAN, -0.0, kInf, -kInf, 1e30};
  float size = 1e-30F;
  while (size < 12) {
    x.push_back(x.size() % 2 == 0 ? size : -size);
    size *= size < 1e-3 ? 40 : 1.03F;
  }
  const Kernel kernel =
      kernel_of(fmt::format("size N = {}\nin X: f32[N]\nout T: f32[N]\nout E: f32[N]\nT[i] = "
                            "tanh(X[i])\nE[i] = erf(X[i])",
                            x.size()));
  const Tensors outputs =
      Dialect(GENERATE("gcc", "clang"))
          .run(kernel, positional_schedule(kernel, "T: i/8 i%8:vector; E: i"), {{"X", x}});
  for (const std::string name : {"T", "E"}) {
    const Numbers& ours = outputs.at(name);
    CHECK(exactly({ours.begin(), ours.begin() + 5}) == "nan -0 1 -1 1");
    for (size_t i = 5; i < x.size(); ++i) {
      const double exact = name == "T" ? std::tanh(x[i]) : std::erf(x[i]);
      CHECK(std::abs(ours[i] - exact) <= std::ldexp(4, std::ilogb(exact) - 23));
    }
  }
}

TEST_CASE("a max over booleans keeps its first term") {
  Numbers expected;
  for (int i = 0; i < 16; ++i) expected.insert(expected.end(), {1, 1, 0, 1});
  for (const Tensors& outputs :
       outputs_of("in X: bool[64, 2]\nout Y: i32[64]\nY[i] = max(k < 2: X[i, k])",
                  {{"X", {1, 0, 0, 1, 0, 0, 1, 1}}}, {"Y: i/8 k:unroll i%8:vector"})) {
    CHECK(outputs.at("Y") == expected);
  }
}

TEST_CASE("an argmax finds its maximum, whatever the widths of its two stages") {
  const Numbers x = spread(500 * 37);
  for (const Tensors& outputs :
       outputs_of("in X: f32[500, 37]\ntmp M: f32[500]\nout I: i32[500]\n"
                  "M[i] = max(j < 37: tanh(X[i, j] * 0.1))\n"
                  "I[i] = min(j < 37: where(tanh(X[i, j] * 0.1) == M[i], j, 37))",
                  {{"X", x}},
                  {"M: i j/16 j%16:vector; I: i j/8 j%8:vector", "M: i j/8 j%8:vector; I: i j"})) {
    Numbers expected;
    for (auto row = x.begin(); row != x.end(); row += 37) {
      expected.push_back(static_cast<double>(std::max_element(row, row + 37) - row));
    }
    CHECK(outputs.at("I") == expected);
  }
}

TEST_CASE("every function gives the same bits at every width, also of a constant") {
  const std::string type = GENERATE("f32", "f64");
  const std::string all =
      "exp(x) * exp2(x) + log(x + 4) * log2(x + 4) + sin(x) * cos(x) + tanh(x) * erf(x) + "
      "sigmoid(x) / 4 + pow(x + 4, x) * rsqrt(x + 4)";
  const std::string twin = fmt::format("0 * (x := where(i < 16, {}(i) / 7, X[i])) + {}", type, all);
  for (const Tensors& outputs : outputs_of(
           fmt::format("in X: {0}[400]\nout A: {0}[400]\nout B: {0}[400]\nA[i] = {1}\nB[i] = {1}",
                       type, twin),
           {{"X", spread(400)}},
           {"A: i/16 i%16:vector; B: i", "A: i/8 i%8:vector; B: i/2 i%2:vector"})) {
    CHECK(outputs.at("A") == outputs.at("B"));
  }
}

TEST_CASE("a softmax of huge scaled values is one 1 and zeros") {
  const Numbers x = spread(800);
  Numbers expected(800);
  for (auto row = x.begin(); row != x.end(); row += 100) {
    expected[std::max_element(row, row + 100) - x.begin()] = 1;
  }
  for (const Tensors& outputs : outputs_of(
           "in X: f32[8, 100]\nin S: f32[]\ntmp M: f32[8]\ntmp T: f32[8]\nout Y: f32[8, 100]\n"
           "M[i] = max(j < 100: X[i, j] * S[])\n"
           "T[i] = sum(j < 100: exp(X[i, j] * S[] - M[i]))\n"
           "Y[i, j] = exp(X[i, j] * S[] - M[i]) / T[i]",
           {{"X", x}, {"S", {1e10 / 3}}})) {
    CHECK(outputs.at("Y") == expected);
  }
}

TEST_CASE("a sum of 2^25 equal terms is within 1e-4") {
  Dialect dialect(each_dialect());
  const Kernel kernel = kernel_of(
      "in X: f32[4096, 4]\nout Y: f32[4]\nY[c] = sum(i < 8192, j < 4096: X[j, c]) / 33554432");
  std::vector<std::string> schedules{
      KernelSearch(kernel, dialect.target(), {}).baseline().schedule};
  const std::vector<std::string> on_cpu{
      "Y: i j c:vector", "Y: i j/8 c/2 j%8:unroll c%2:vector", "Y: i c/2 j c%2:vector",
      "Y: i:thread j/2:thread j%2 c:vector", "Y: c i j/16 pack(X) j%16:vector"};
  const std::vector<std::string> on_gpu{"Y: c:grid i j/4 j%4:unroll",
                                        "Y: i/512:grid i%512 j/2048 pack(X) j%2048 c:upcast",
                                        "Y: i:grid j c:upcast"};
  for (const std::string& schedule : dialect.target().is_gpu() ? on_gpu : on_cpu) {
    schedules.push_back(positional_schedule(kernel, schedule));
  }
  const Numbers terms{201, 0.1, 1.00012, -7e-3};
  for (const std::string& schedule : schedules) {
    CAPTURE(describe(dialect.target()), named_schedule(kernel, schedule));
    const Numbers means = dialect.run(kernel, schedule, {{"X", terms}}).at("Y");
    for (size_t c = 0; c < terms.size(); ++c) CHECK(std::abs(means[c] / terms[c] - 1) < 1e-4);
  }
}

TEST_CASE("a long sum keeps an infinity") {
  Numbers x(2 * 9000, 1);
  x[0] = kInf;
  for (const Tensors& outputs :
       outputs_of("in X: f32[2, 9000]\nout Y: f32[2]\nY[i] = sum(j < 9000: X[i, j])", {{"X", x}},
                  {"Y: i j"})) {
    CHECK(outputs.at("Y") == Numbers{kInf, 9000});
  }
}

TEST_CASE("float floor division agrees with the remainder, as in Python") {
  const std::string type = GENERATE("f32", "f64");
  for (const Tensors& outputs : outputs_of(
           fmt::format("in A: {0}[10]\nin B: {0}[10]\nout Q: {0}[10]\nQ[i] = A[i] // B[i]", type),
           {{"A", {1, 0.5, 6, -5.5, 5.5, -0.0, kInf, -1, -7.5, -6}},
            {"B", {0.1, 0.1, 0.2, kInf, kInf, 3, 2, 0, 2, 2}}},
           {"Q: i/4 i%4:vector"})) {
    CHECK(exactly(outputs.at("Q")) == "9 4 29 -1 0 -0 nan -inf -4 -3");
  }
}

TEST_CASE("a wide number is rounded to 16 bits once") {
  for (const Tensors& outputs : outputs_of(
           "in D: f64[4]\nin N: i64[4]\nout H: f16[4]\nout B: bf16[4]\nout C: f32[4]\nout W: "
           "bf16[4]\n"
           "H[i] = D[i]\nB[i] = D[i]\nC[i] = f16(D[i])\nW[i] = N[i]",
           {{"D", {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40, 65519.99999, 0x1p-25 + 0x1p-70}},
            {"N",
             {0x1p25 + 0x1p17 + 1, -0x1p25 - 0x1p17 - 1, 0x1p52 + 0x1p44 + 1, 0x1p25 + 0x1p17}}},
           {"H: i:vector; B: i:vector; C: i; W: i:vector"})) {
    CHECK(outputs.at("H") == Numbers{1.0009765625, 1.00390625, 65504, 0x1p-24});
    CHECK(outputs.at("B") == Numbers{1, 1.0078125, 65536, 0x1p-25});
    CHECK(outputs.at("C") == outputs.at("H"));
    CHECK(outputs.at("W") == Numbers{0x1p25 + 0x1p18, -0x1p25 - 0x1p18, 0x1p52 + 0x1p45, 0x1p25});
  }
}

TEST_CASE("of two zeros, maximum and minimum give the second") {
  for (const Tensors& outputs :
       outputs_of("in A: f32[4]\nin B: f32[4]\nout H: f32[4]\nout L: f32[4]\nout R: f32[4]\n"
                  "H[i] = maximum(A[i], B[i])\nL[i] = minimum(A[i], B[i])\nR[i] = maximum(A[i], 0)",
                  {{"A", {0.0, -0.0}}, {"B", {-0.0, 0.0}}}, {"H: i:vector; L: i; R: i:vector"})) {
    CHECK(exactly(outputs.at("H")) == "-0 0 -0 0");
    CHECK(exactly(outputs.at("L")) == "-0 0 -0 0");
    CHECK(exactly(outputs.at("R")) == "0 0 0 0");
  }
}

}  // namespace
}  // namespace kerntune::testing
