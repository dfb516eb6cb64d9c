// The real compiler, where the CUDA toolkit is installed. It needs no GPU.
#include "worker/gpu/nvrtc.h"

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/support/random_kernel.h"
#include "tests/support/worker_environment.h"
#include "tuner/search/kernel_search.h"

namespace kerntune {
namespace {

bool can_compile() {
  if (!has_nvrtc()) WARN("NVRTC is not installed, so generated CUDA was not compiled with it");
  return has_nvrtc();
}

CudaBinary compiled(const Kernel& kernel, const Target& target, const std::string& schedule) {
  CudaBinary binary = Nvrtc().compile(generate(kernel, target, schedule).source, target.flags);
  INFO(named_schedule(kernel, schedule) << "\n" << binary.log);
  REQUIRE(binary.ok());
  return binary;
}

std::string heuristic_ptx(const Kernel& kernel, const Target& target) {
  const CudaBinary binary =
      compiled(kernel, target, KernelSearch(kernel, target, {}).baseline().schedule);
  CHECK(binary.stack_bytes == 0);
  return binary.ptx;
}

Kernel large_gemm(const std::string& type) {
  const std::string matrix = ": " + type + "[3072, 3072]\n";
  return testing::kernel_of("in A" + matrix + "in B" + matrix + "out C" + matrix +
                            "C[i, j] = sum(k < 3072: A[i, k] * B[k, j])");
}

TEST_CASE("a large product stages wide loads, and uses tensor cores where it may", "[nvrtc]") {
  if (!can_compile()) return;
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

TEST_CASE("random kernels under random schedules compile with NVRTC", "[nvrtc]") {
  if (!can_compile()) return;
  for (uint64_t seed : testing::seeds(12)) {
    INFO("seed " << seed);
    Random random(seed);
    const Kernel kernel = parse_kernels(random_kernel_text(random))[0];
    // Before sm_80 there are no asynchronous copies or tensor cores.
    const Target target = generic_cuda(seed % 3 == 0 ? 75 : 90);
    compiled(kernel, target, testing::random_schedules(kernel, target, 1, random)[0]);
  }
}

}  // namespace
}  // namespace kerntune
