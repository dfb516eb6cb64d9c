// The real compiler, where the CUDA toolkit is installed. It needs no GPU.
#include "worker/gpu/nvrtc.h"

#include <fmt/format.h>

#include <cstdlib>
#include <regex>

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/support/attention.h"
#include "tests/support/random_kernel.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/gpu/service_kernels.h"

namespace kerntune {
namespace {

// Without NVRTC the program ends as skipped, unless KERNTUNE_REQUIRE_NVRTC makes that a failure.
struct NeedsNvrtc {
  NeedsNvrtc() {
    try {
      const Nvrtc nvrtc;
    } catch (const Error& error) {
      if (std::getenv("KERNTUNE_REQUIRE_NVRTC") != nullptr) FAIL(error.what());
      fmt::print("Skipped: {}\n", error.what());
      std::exit(KERNTUNE_SKIPPED);
    }
  }
};

CudaBinary compiled(const Kernel& kernel, const Target& target, const std::string& schedule) {
  CudaBinary binary = Nvrtc().compile(generate(kernel, target, schedule).source, target.flags);
  INFO(named_schedule(kernel, schedule) << "\n" << binary.log);
  REQUIRE(binary.ok());
  return binary;
}

std::string heuristic_ptx(const Kernel& kernel, const Target& target) {
  const CudaBinary binary =
      compiled(kernel, target, KernelSearch(kernel, target, {}).baseline().schedule);
  CHECK_FALSE(std::regex_search(binary.log, std::regex("[1-9][0-9]* bytes stack")));
  return binary.ptx;
}

Kernel large_gemm(const std::string& type, int size = 3072) {
  return testing::kernel_of(
      fmt::format("in A: {0}[{1}, {1}]\nin B: {0}[{1}, {1}]\nout C: {0}[{1}, {1}]\n"
                  "C[i, j] = sum(k < {1}: A[i, k] * B[k, j])",
                  type, size));
}

TEST_CASE_METHOD(NeedsNvrtc,
                 "the real NVRTC compiles without a GPU, and reports registers and spills") {
  const Nvrtc nvrtc;
  const std::vector<std::string> flags = generic_cuda(80).flags;
  const CudaBinary services =
      nvrtc.compile(std::string(kServiceHeadingForCuda) + std::string(kServiceKernels), flags);
  CAPTURE(services.log);
  CHECK(services.cubin.starts_with("\177ELF"));
  CHECK_THAT(services.ptx, has_text(".entry kt_delay"));
  CHECK_THAT(services.log, has_text(" 0 bytes stack frame"));
  CHECK(services.spill_bytes == 0);

  const CudaBinary spilling = nvrtc.compile(R"(
      extern "C" __global__ void __launch_bounds__(1024) reverse(volatile float *x) {
        float held[100];
        _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
      })",
                                            flags);
  CHECK_THAT(spilling.log, has_text("Used 64 registers"));
  CHECK(spilling.spill_bytes >= 4 * (100 - 64));

  CHECK_THAT(nvrtc.compile("not CUDA", flags).log, has_text("kernel.cu(1): error"));
  CHECK_THROWS_WITH(nvrtc.compile("", {"--no-such-flag"}), has_text("INVALID_OPTION"));
}

TEST_CASE_METHOD(NeedsNvrtc,
                 "a large product stages wide loads, and uses tensor cores where it may") {
  Target target = generic_cuda(80);
  const std::string plain = heuristic_ptx(large_gemm("f32"), target);
  CHECK(plain.find("ld.global.nc.v4.f32") != std::string::npos);
  CHECK(plain.find("ld.shared.v4.f32") != std::string::npos);
  CHECK(plain.find("mma.sync") == std::string::npos);
  CHECK(heuristic_ptx(large_gemm("f16"), target).find("m16n8k16.row.col.f32.f16") !=
        std::string::npos);
  CHECK(heuristic_ptx(large_gemm("bf16"), generic_cuda(90)).find("m16n8k16.row.col.f32.bf16") !=
        std::string::npos);
  target.tf32 = true;
  CHECK(heuristic_ptx(large_gemm("f32"), target).find("m16n8k8.row.col.f32.tf32") !=
        std::string::npos);
}

TEST_CASE_METHOD(NeedsNvrtc, "bytes, bf16 results and extremes have their own instructions") {
  const Target target = generic_cuda(90);
  CHECK_THAT(heuristic_ptx(large_gemm("u8", 512), target), has_text("m16n8k32.row.col.s32.u8.u8"));
  CHECK_THAT(heuristic_ptx(large_gemm("bf16", 512), target), has_text("cvt.rn.bf16"));
  const Kernel peak =
      testing::kernel_of("in X: f32[64, 512]\nout Y: bf16[64]\nY[i] = max(j < 512: X[i, j])");
  CHECK_THAT(heuristic_ptx(peak, target), has_text("max.NaN.f32"));
  CHECK_THAT(heuristic_ptx(peak, generic_cuda(75)), !has_text("max.NaN") && !has_text("bf16"));
}

TEST_CASE_METHOD(NeedsNvrtc, "random kernels under random schedules compile with NVRTC") {
  for (uint64_t seed : testing::seeds(12)) {
    INFO("seed " << seed);
    Random random(seed);
    const Kernel kernel = parse_kernels(random_kernel_text(random))[0];
    // Before sm_80 there are no asynchronous copies or tensor cores.
    const Target target = generic_cuda(seed % 3 == 0 ? 75 : 90);
    compiled(kernel, target, testing::random_schedules(kernel, target, 1, random)[0]);
  }
}

TEST_CASE_METHOD(NeedsNvrtc, "only a sum's products can be fused") {
  const Target target = generic_cuda(90);
  const std::string tensors = "in X: f32[64, 64]\nout Y: f32[64]\n";
  // ptxas may fuse a `mul` and an `add` that have no rounding mode.
  const std::string apart =
      heuristic_ptx(testing::kernel_of(tensors + "Y[i] = X[i, 0] * X[i, 1] - X[i, 2]"), target);
  CHECK_THAT(apart, has_text("mul.rn.f32") && has_text("sub.rn.f32") && !has_text("fma."));
  CHECK_THAT(
      heuristic_ptx(testing::kernel_of(tensors + "Y[i] = sum(j < 64: X[i, j] * X[j, i])"), target),
      has_text("fma.rn.f32"));
}

TEST_CASE_METHOD(NeedsNvrtc, "one product feeds the next from registers") {
  for (const std::string mask : {"0 < 1", "j <= i"}) {
    const Kernel kernel =
        testing::kernel_of(testing::Attention{16, 4096, 4096, 64, "f16", mask}.text());
    const Target target = generic_cuda(80);
    CHECK(heuristic_ptx(kernel, target).find("mma.sync") != std::string::npos);
    // 64 rows each of Q, K and V take 27 KiB, and a block of scores would take 16 more.
    const std::string schedule = KernelSearch(kernel, target, {}).baseline().schedule;
    CHECK(generate(kernel, target, schedule).launches.at(0).shared_bytes < 32 << 10);
  }
}

TEST_CASE_METHOD(NeedsNvrtc, "a long product's totals do not make it spill") {
  for (const std::string type : {"f32", "f16"}) {
    const Kernel kernel = large_gemm(type, 8192);
    const Target target = generic_cuda(90);
    const std::string schedule = KernelSearch(kernel, target, {}).baseline().schedule;
    CHECK(compiled(kernel, target, schedule).spill_bytes == 0);
  }
}

}  // namespace
}  // namespace kerntune
