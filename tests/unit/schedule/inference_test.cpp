#include <fmt/format.h>

#include "tests/catch.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/kernel/work.h"
#include "tuner/target/dot_unit.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {
namespace {

Target cpu_with(std::string_view isa, int features = 0) {
  Target target = generic_cpu(isa).value_or(Target{});
  target.limits.features = features;
  return target;
}

std::string first_schedule(const Kernel& kernel, const Target& target) {
  return KernelSearch(kernel, target, {}).baseline().schedule;
}
Program first_program(const std::string& body, const Target& target = cpu_with("avx2")) {
  const Kernel kernel = kernel_of(body);
  return generate(kernel, target, first_schedule(kernel, target));
}

std::string layer_of(const std::string& type, int rows, const std::string& constant) {
  return fmt::format(R"(in X: f32[{1}, 256]
    in W: {0}[256, 512] {2}
    out Y: f32[{1}, 512]
    Y[i, j] = sum(k < 256: X[i, k] * W[k, j]))",
                     type, rows, constant);
}

TEST_CASE("constant weights are packed once, and stay narrow if they are used seldom") {
  const Program plain = first_program(layer_of("f32", 64, ""));
  CHECK(plain.prepared_bytes == 0);
  CHECK(plain.scratch_bytes > 0);
  const Program prepared = first_program(layer_of("f32", 64, "constant"));
  CHECK(prepared.prepared_bytes >= 4 * 256 * 512);
  CHECK(prepared.scratch_bytes == 0);
  CHECK(first_program(layer_of("i8", 2, "constant")).prepared_bytes < 2 * 256 * 512);
}

TEST_CASE("each instruction set has its dot product, and its key stays") {
  const std::string product = R"(in A: i8[64, 256]
    in B: i8[64, 256]
    out C: i32[64, 64]
    C[i, j] = sum(k < 256: A[i, k] * B[j, k]))";
  CHECK_THAT(first_program(product, cpu_with("avx512", kAvx512Vnni)).source, has_text("vpdpbusd"));
  CHECK_THAT(first_program(product, cpu_with("avx2", kAvxVnni)).source, has_text("vex%} vpdpbusd"));
  CHECK_THAT(first_program(product, cpu_with("avx2", kAvx512Vnni)).source, has_text("vpmaddwd"));
  CHECK_THAT(first_program(product, cpu_with("neon", kNeonDot)).source, has_text("sdot"));
  CHECK_THAT(first_program(product, cpu_with("neon")).source, !has_text("kt_dot"));
  CHECK(target_key(cpu_with("avx512", kAvx512Vnni)) == target_key(cpu_with("avx512")));
}

TEST_CASE("Winograd is used only where it is asked for and fits") {
  const auto convolution = [](const std::string& row) {
    return kernel_of(R"(in X: f32[28, 28, 64]
      in W: f32[64, 3, 3, 64] constant
      out Y: f32[28, 28, 64]
      Y[y, x, k] = sum(r < 3, s < 3, c < 64: X[)" +
                     row + ", x + s, c else 0] * W[k, r, s, c])");
  };
  const Kernel kernel = convolution("y + r");
  Target allowed = cpu_with("avx2");
  allowed.winograd = true;
  const std::string schedule = first_schedule(kernel, allowed);
  CHECK_THAT(schedule, has_text("winograd(4)"));
  CHECK_THAT(first_schedule(kernel, cpu_with("avx2")), !has_text("winograd"));
  CHECK_THROWS_WITH(generate(kernel, cpu_with("avx2"), schedule), has_text("needs --winograd"));
  CHECK(target_key(allowed) != target_key(cpu_with("avx2")));
  for (const char* row : {"2 * y + r", "y + 2 * r", "y * r"})
    CHECK_THAT(first_schedule(convolution(row), allowed), !has_text("winograd"));
}

TEST_CASE("indexed work counts the bytes that it touches") {
  CHECK(work_of(kernel_of("in I: i32[10]\nin T: f32[100000, 8]\nout Y: f32[10, 8]\n"
                          "Y[i, j] = T[I[i], j else 0]"))
            .bytes == 40 + 2 * 320);
  CHECK(work_of(kernel_of("in N: i32[]\nin X: f32[8]\ninout K: f32[100000, 8]\n"
                          "K[j, d] = where(j == N[], X[d], K[j, d])"))
            .bytes == 4 + 32);
}

}  // namespace
}  // namespace kerntune::testing
