// Integer dot products, indexed work, constants and Winograd, against the evaluator.
#include <fmt/format.h>

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/support/devices.h"
#include "tests/support/worker_environment.h"
#include "tuner/pipeline/pipeline.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/cpu_target.h"

namespace kerntune::testing {
namespace {

using fmt::format;

std::string one_of(Random& random, const std::vector<std::string>& texts) {
  return random.pick(texts);
}
std::string maybe_constant(Random& random) { return one_of(random, {"", " constant"}); }

std::string narrow_tensor(Random& random, const std::string& name, const std::string& shape) {
  return format(
             fmt::runtime(one_of(
                 random, {"in {}: i8[{}] range(-128, 127)", "in {}: i8[{}] range(-128, 127)",
                          "in {}: u8[{}] range(0, 255)", "in {}: i16[{}] range(-32768, 32767)"})),
             name, shape) +
         maybe_constant(random) + "\n";
}

std::string random_integer_product(Random& random) {
  const int64_t terms = random.chance(0.6) ? 4 * random.between(4, 20) : random.between(16, 70);
  const std::string sizes =
      format("size M = {}, N = {}, K = {}\n", random.between(1, 9), random.between(2, 40), terms);
  const auto inputs = [&](const char* first, const char* second) {
    const std::string text = sizes + narrow_tensor(random, "A", first);
    return text + narrow_tensor(random, "B", second);
  };
  switch (random.below(4)) {
    case 0:
      return inputs("M, K", "K, N") + "out C: i32[M, N]\nC[i, j] = sum(k < K: A[i, k] * B[k, j])";
    case 1:
      return inputs("M, K", "N, K") + "in S: f32[N]\nout C: f32[M, N]\n" +
             "C[i, j] = S[j] * sum(k < K: (A[i, k] - 3) * (B[j, k] >> 1))";
    case 2:
      return inputs("M, K", "N, 3, K") + "out C: i32[M, N]\n" +
             "C[i, j] = sum(r < 3, k < K: A[i + r - 1, k else 0] * B[j, r, k])";
    default:
      return inputs("M, K", "N, K") + "out C: i32[M, N]\nC[i, j] = sum(k < K: A[i, k] * B[j, k])";
  }
}

std::string random_indexed_work(Random& random) {
  const int64_t rows = random.between(32, 90);
  const std::string head =
      format("size R = {0}, N = {1}, D = {2}\nin I: {3}[2, N] range(-3, {0})\nin G: {4}[N, D]\n",
             rows, random.between(1, 60), random.between(1, 40), one_of(random, {"i32", "i64"}),
             one_of(random, {"f32", "f32", "f16", "i32"}));
  return head +
         one_of(
             random,
             {"out Y: f32[R, D]\nY[r, d] = sum(i < N: where(I[0, i] == r, G[i, d], 0))",
              "out Y: f64[2, D, R]\nY[b, d, r] = sum(i < N: where(r != I[b, i], 0, G[i, d] * r))",
              R"(inout Y: f32[R]
                 Y[r] = Y[r] + sum(i < N, d < D: where(I[1, i] + d == r and d != 2, G[i, d], 0)))",
              "out Y: f32[R, 2]\nY[r, b] = max(i < N: where(I[b, i] == r, f32(G[i, 0]), -inf))",
              "out Y: i32[R]\nY[r] = sum(b < 2, i < N: I[b, i] == r)",
              "out Y: i32[R, D]\nY[r, d] = sum(i < N: i32(G[i, d]) * (I[0, i] == r))",
              "out Y: f32[2, N, D]\nY[b, i, d] = G[I[b, i], d else -1]",
              R"(inout Y: f16[R, D]
                 Y[r, d] = where(I[0, 0] <= r < I[0, 0] + N, G[r - I[0, 0], d else 0], Y[r, d]))",
              "inout Y: i8[D, R]\nY[d, r] = where(r != I[1, d % N], Y[d, r], G[0, d])"});
}

// Spellings of a scatter whose terms are not plainly masked.
std::string random_scatter(Random& random) {
  return format(
             "size R = {0}, N = {1}, D = {2}\nin I: i32[N] range(-3, {0})\nin G: f32[N, D]\n"
             "in X: f32[N] range(-20, 60)\nout Y: f32[R, D]\n",
             random.between(32, 70), random.between(1, 5) * random.between(1, 9),
             random.between(1, 20)) +
         one_of(random, {"Y[r, d] = sum(i < N: (I[i] == r) * G[i, d])",
                         "Y[r, d] = sum(i < N: -where(I[i] == r + 2, G[i, d], 0) / X[i])",
                         "Y[r, d] = max(i < N: where(I[i] == r, G[i, d], 0))",
                         "Y[r, d] = min(i < N: where(I[i] != r or d == 1, 0.5, G[i, d]))",
                         "Y[r, d] = sum(i < N: where(r - 9 <= X[i] < r - 8, G[i, d], 0))",
                         "Y[r, d] = sum(i < N: (X[i] >= r and X[i] < r + 1) * G[0, d])",
                         "Y[r, d] = sum(i < N: where(floor(X[i]) == r - 16, G[i, d], 0))",
                         ("tmp H: f16[N, R]\nH[i, r] = I[i] == r\n"
                          "Y[r, d] = sum(i < N: G[i, d] * H[i, r])")});
}

std::string random_layers(Random& random) {
  const std::string head = format(
      "size M = {}, N = {}, K = {}\nin X: f32[M, K]\nin W: {}[N, K] constant\nin G: f32[N]{}\n",
      random.between(1, 20), random.between(1, 70), random.between(1, 40),
      one_of(random, {"f32", "f16", "i8", "u8"}), maybe_constant(random));
  return head + "out Y: f32[M, N]\n" +
         one_of(random, {"Y[i, j] = sum(k < K: X[i, k] * W[j, k]) * rsqrt(G[j] + 2)",
                         "Y[i, j] = sum(k < K: X[i, k] * (W[j, k] * G[j])) - sum(k < K: W[j, k])",
                         "tmp F: f32[N, K]\ntmp H: f32[M, N]\nF[j, k] = tanh(W[j, k]) * G[j]\n"
                         "H[i, j] = sum(k < K: X[i, k] * F[j, k])\nY[i, j] = H[i, j] * F[j, 0]"});
}

std::string random_nested_reduction(Random& random) {
  const std::string op = one_of(random, {"sum", "sum", "max"});
  const std::string term = "X[c, y + r - 1, s else 0] * W[k, c, r]";
  return format("size C = {}, R = {}, S = {}\nin X: {}[C, 9, 4]\nin W: i8[5, C, R]\n",
                random.between(2, 70), random.between(2, 9), random.between(2, 9),
                one_of(random, {"f32", "f16", "i8"})) +
         "out Y: f32[5, 9]\nY[k, y] = " +
         format(fmt::runtime(one_of(random, {"{0}(c < C: {0}(r < R: {0}(s < S: {1})))",
                                             "{0}(r < R, s < S: {0}(c < C: {1})) / 2",
                                             "min(s < S: {0}(c < C: {0}(r < R: {1})))",
                                             "{0}(s < S: {0}(c < C: min(r < R: {1})))"})),
                op, term);
}

TEST_CASE("packed dot products are right", "[dot]") {
  const std::string isa = GENERATE(as<std::string>(), "", "avx2", "sse2");
  if (!isa.empty() && !host_supports(isa)) return;
  const ScopedVariable narrower("KERNTUNE_CPU_ISA", isa);
  CHECK_THAT(check_on("cpu", {14}, random_integer_product),
             has_text("dot(u8)") && has_text("dot(i16)"));
}

TEST_CASE("a ragged dot product is right when no factor can be 0", "[dot]") {
  check_on("cpu", {3}, [](Random&) -> std::string {
    return R"(in A: u8[16, 33]
      in B: u8[16, 33]
      out Y: i32[16, 16]
      Y[i, j] = sum(k < 33: (A[i, k] + 128) * (B[j, k] - 256)))";
  });
}

TEST_CASE("gathers, scatters and conditional stores are right", "[indexed]") {
  CHECK_THAT(check_on("cpu", {32}, random_indexed_work), has_text("scatter()"));
}

TEST_CASE("other spellings of a scatter are scatters, and right", "[indexed]") {
  for (const uint64_t seed : seeds(24)) {
    Random random(seed);
    const std::string body = random_scatter(random);
    INFO(body);
    CHECK(split_into_stages(kernel_of(body), {.scatters = true}).variant.scatters);
  }
  check_on("cpu", {24, 1}, random_scatter);
}

TEST_CASE("nested reductions are right as one", "[flatten]") {
  CHECK_THAT(check_on("cpu", {12}, random_nested_reduction), has_text("flatten()"));
}

TEST_CASE("nested sums of few bits stay nested, and so exact", "[flatten]") {
  const auto draw = [](Random&) -> std::string {
    return "in X: f16[9, 3, 40]\nout Y: f32[9]\nY[i] = sum(s < 3: sum(c < 40: X[i, s, c]))";
  };
  CHECK_THAT(check_on("cpu", {1}, draw), !has_text("flatten()"));
}

TEST_CASE("prepared constants are right", "[constant]") {
  CHECK_THAT(check_on("cpu", {16}, random_layers), has_text(": pack("));
}

TEST_CASE("the same are right in CUDA", "[cuda]") {
  for (const auto draw :
       {random_integer_product, random_indexed_work, random_layers, random_nested_reduction})
    CHECK_THAT(check_on("cuda", {4}, draw), has_text(":grid"));
}

std::string random_convolution(Random& random) {
  const std::string head = format("size N = {}, H = {}, W = {}, C = {}, K = {}\n",
                                  random.between(1, 2), random.between(2, 9), random.between(2, 9),
                                  random.between(16, 35), random.between(16, 35));
  return head + format(fmt::runtime(one_of(random,
                                           {
                                               R"(in X: f32[N, H, W, C]
         in F: f32[K, 3, 3, C]{}
         out Y: f32[N, H, W, K]
         Y[n, y, x, k] = maximum(0, sum(r < 3, s < 3, c < C: X[n, y + r - 1, x + s - 1, c else 0] * F[k, r, s, c])))",
                                               R"(in X: f16[N, C, H + 2, W + 2]
         in F: f16[K, C, 3, 3]{}
         out Y: f32[N, K, H, W]
         Y[n, k, y, x] = sum(c < C, s < 3, r < 3: F[k, c, r, s] * maximum(X[n, c, y + r, x + s], -0.5)))",
                                               R"(in X: f32[2, C, H, W]
         in F: f32[2, C, K, 3, 3]{}
         out Y: f32[2, K, H, W]
         Y[g, k, y, x] = sum(c < C: sum(r < 3: sum(s < 3: X[g, c, y + 1 - r, x + s else 0.5] * F[g, c, k, r, s]))))"})),
                       maybe_constant(random));
}

TEST_CASE("Winograd's convolutions are within their bound", "[winograd]") {
  const WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  Target target = backend->target();
  target.winograd = true;
  for (const uint64_t seed : seeds(6)) {
    Random random(seed);
    const std::string body = random_convolution(random);
    INFO("seed " << seed << "\n" << body);
    const Kernel kernel = kernel_of(body);
    KernelSearch search(kernel, target, {});
    std::string all = search.baseline().schedule;
    std::vector<Program> programs{generate(kernel, target, all)};
    for (int trial = 0; trial < 3; ++trial) {
      const std::string schedule = search.ask().value_or(Candidate{}).schedule;
      programs.push_back(generate(kernel, target, schedule));
      all += schedule;
    }
    CHECK_THAT(all, has_text("winograd(2)") && has_text("winograd(4)"));
    for (const auto& result : backend->measure(kernel, target, programs, {.check_only = true})) {
      const Measurement measured = result.value_or(Measurement{Outcome::timeout});
      INFO(measured.message);
      CHECK(name_of(measured.outcome) == "ok");
    }
  }
}

}  // namespace
}  // namespace kerntune::testing
