// Generated GPU code against the evaluator: OpenCL on PoCL, and CUDA on the test double.
#include <fmt/format.h>

#include <array>

#include "tests/catch.h"
#include "tests/property/gpu/device.h"
#include "tests/support/random_kernel.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

void check_random_kernels(const Device& device, uint64_t count, int schedules) {
  for (uint64_t seed : seeds(count)) {
    Random random(seed);
    const std::string text = random_kernel_text(random);
    INFO("seed " << seed << "\n" << text);
    const Kernel kernel = parse_kernels(text)[0];
    device.check(kernel, random_schedules(kernel, device.target, schedules, random));
  }
}

Kernel gemm(std::string_view type, int64_t m, int64_t n, int64_t k, bool a_by_rows = true,
            bool b_by_rows = true) {
  const auto pair = [](bool in_order, auto a, auto b) {
    return in_order ? fmt::format("{}, {}", a, b) : fmt::format("{}, {}", b, a);
  };
  return kernel_of(
      fmt::format("in A: {0}[{1}]\nin B: {0}[{2}]\nout C: f32[{3}, {4}]\n"
                  "C[i, j] = sum(k < {5}: A[{6}] * B[{7}])",
                  type, pair(a_by_rows, m, k), pair(b_by_rows, k, n), m, n, k,
                  pair(a_by_rows, 'i', 'k'), pair(b_by_rows, 'k', 'j')));
}

TEST_CASE("random kernels under random GPU schedules are right in OpenCL", "[opencl]") {
  check_random_kernels(Device("opencl"), 6, 2);
}

TEST_CASE("random kernels under random GPU schedules are right in CUDA", "[cuda]") {
  check_random_kernels(Device("cuda"), 20, 3);
}

TEST_CASE("kernels that tuners get wrong are right on a GPU") {
  const Device device("cuda");
  for (const std::string& body : testing::tricky_kernels()) {
    INFO(body);
    const Kernel kernel = kernel_of(body);
    Random random(seeds(1)[0]);
    device.check(kernel, random_schedules(kernel, device.target, 3, random));
  }
}

// Sizes with many factors of two, which the wide and asynchronous copies need.
TEST_CASE("staged products are right in every layout", "[cuda]") {
  const Device device("cuda");
  for (uint64_t seed : seeds(6)) {
    INFO("seed " << seed);
    Random random(seed);
    const Kernel kernel = gemm(random.pick(std::array{"f32", "f32", "f16", "i8", "f64"}),
                               4 * random.between(5, 12), 4 * random.between(5, 12),
                               4 * random.between(9, 30), random.chance(0.5), random.chance(0.5));
    const KnobChoices space{{"pack.A", {1, 2}},      {"pack.B", {1, 2}},   {"upcast.i", {1, 4}},
                            {"upcast.j", {2, 4, 8}}, {"unroll.k", {4, 8}}, {"block.k", {1, 16}},
                            {"group.k", {1, 2}},     {"matrix", {0}}};
    device.check(kernel, candidates(kernel, device.target, {.seed = seed, .space = space}, 4));
  }
}

TEST_CASE("tensor cores are right at every edge", "[matrix]") {
  const Device device("cuda");
  for (uint64_t seed : seeds(9)) {
    // Each size takes all of its values. Further seeds go through all combinations.
    const auto digit = [&](uint64_t unit, uint64_t base) {
      return static_cast<int64_t>((seed + seed / unit) % base);
    };
    const Kernel kernel = gemm("f16", 12 + static_cast<int64_t>(seed % 9),
                               6 + static_cast<int64_t>(seed % 5), 28 + digit(45, 9));
    INFO("seed " << seed);
    const std::string tile = "i%16:matrix j%8:matrix k%16:matrix";
    device.check(
        kernel,
        {positional_schedule(
             kernel, "C: i/16:grid j/8:local k/16 pack(A,buffers=2) pack(B,buffers=2) " + tile),
         positional_schedule(
             kernel, "C: k/32:grid pack(A) pack(B) k/16%2:unroll i/16:upcast j/8:upcast " + tile)});
  }
}

TEST_CASE("tensor cores are right for every type and layout", "[matrix]") {
  Device device("cuda");
  device.target.tf32 = true;
  for (uint64_t seed : seeds(6)) {
    INFO("seed " << seed);
    Random random(seed);
    const Kernel kernel =
        gemm(std::array{"f16", "bf16", "f32"}[seed % 3], 8 * random.between(3, 9),
             8 * random.between(3, 9), 8 * random.between(5, 16), (seed & 1) != 0, (seed & 2) != 0);
    const KnobChoices space{
        {"matrix", {1}}, {"upcast.i", {1, 2}}, {"upcast.j", {1, 3}}, {"unroll.k", {1, 2}}};
    const std::vector<std::string> schedules =
        candidates(kernel, device.target, {.seed = seed, .space = space}, 4);
    CHECK_THAT(schedules.back(), has_text(":matrix"));
    device.check(kernel, schedules);
  }
}

TEST_CASE("a long sum on tensor cores is carried over whole", "[matrix]") {
  const Device device("cuda");
  const Kernel kernel = gemm("f16", 17, 9, 4200);
  device.check(kernel,
               {positional_schedule(kernel,
                                    "C: i/16:grid j/8:local k/16 pack(A,buffers=3) "
                                    "pack(B,buffers=3) i%16:matrix j%8:matrix k%16:matrix")});
}

TEST_CASE("a padded convolution runs on tensor cores", "[matrix]") {
  const Device device("cuda");
  const Kernel kernel = kernel_of(R"(in X: f16[2, 9, 11, 11]
    in W: f16[20, 9, 3, 3]
    in B: f32[20]
    out Y: f16[2, 20, 11, 11]
    Y[n, k, y, x] = maximum(0, B[k] + sum(c < 9, r < 3, s < 3:
        X[n, c, y + r - 1, x + s - 1 else 0] * W[k, c, r, s])))");
  const std::string baseline = KernelSearch(kernel, device.target, {}).baseline().schedule;
  CHECK_THAT(baseline, has_text(":matrix"));
  device.check(
      kernel,
      {baseline, positional_schedule(
                     kernel,
                     "Y: n:grid y:grid k/16:local c/16 r s pack(X,along=c,buffers=3) "
                     "pack(W,along=c,buffers=3) x/8:upcast k%16:matrix x%8:matrix c%16:matrix")});
}

TEST_CASE("the classic space is right", "[cuda]") {
  const Device device("cuda");
  const Kernel kernel = gemm("f32", 24, 40, 96);
  device.check(kernel, candidates(kernel, device.target, {.named_space = "kopt"}, 8));
}

TEST_CASE("each missing barrier gives a wrong result in CUDA", "[cuda]") {
  const Device device("cuda");
  const Kernel kernel = gemm("f32", 32, 32, 64);
  const Program right = generate(
      kernel, device.target,
      positional_schedule(
          kernel, "C: i/8:grid j/8:grid i%8:local j%8:local k/8 pack(A) pack(B) k%8:unroll"));
  const std::string barrier = "__syncthreads();";
  std::vector<Program> programs{right, right, right};
  programs[1].source.erase(right.source.find(barrier), barrier.size());
  programs[2].source.erase(right.source.rfind(barrier), barrier.size());
  std::vector<Outcome> outcomes;
  for (const auto& result :
       device.backend->measure(kernel, device.target, programs, {.check_only = true})) {
    outcomes.push_back(result.value_or(Measurement{Outcome::timeout}).outcome);
  }
  CHECK(outcomes == std::vector{Outcome::ok, Outcome::wrong_result, Outcome::wrong_result});
}

}  // namespace
}  // namespace kerntune
