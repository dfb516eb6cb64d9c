#include "tests/catch.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/render/library.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

using testing::kernel_of;

Kernel typed_gemm(const std::string& type = "f32") {
  return kernel_of("in A: " + type + "[600, 840]\nin B: " + type +
                   "[840, 1000]\nout C: f32[600, 1000]\nC[i, j] = sum(k < 840: A[i, k] * B[k, j])");
}

std::string gpu_refusal(const std::string& schedule, const Kernel& kernel = typed_gemm(),
                        const Target& target = generic_cuda(80)) {
  try {
    const KernelSearch search(kernel, target, {.schedule = schedule});
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string first_schedule(const Kernel& kernel, const Target& target,
                           const SearchOptions& options) {
  return named_schedule(kernel,
                        KernelSearch(kernel, target, options).ask().value_or(Candidate{}).schedule);
}

TEST_CASE("a GPU schedule has one spelling") {
  const auto canonical = [](const std::string& text) {
    return named_schedule(typed_gemm(), positional_schedule(typed_gemm(), text));
  };
  CHECK(canonical("C: i:grid j/64:grid j/8%8:local j%8:local k") ==
        "C: i:grid j/64:grid j%64:local k");
  CHECK(canonical("C: i/8:grid j:grid i%8:local k/8 pack(A, buffers=1, along=k) k%8") ==
        "C: i/8:grid j:grid i%8:local k/8 pack(A) k%8");
}

TEST_CASE("a bad GPU schedule is refused with its cause") {
  CHECK_THAT(gpu_refusal("C: i:thread j k"),
             has_text("thread is for a CPU, and the device is cuda"));
  CHECK_THAT(gpu_refusal("C: i:grid j k", typed_gemm(), generic_cpu("avx2").value_or(Target{})),
             has_text("grid is for a GPU"));
  CHECK_THAT(gpu_refusal("C: i:local j:grid k"), has_text("must nest as grid, local or group"));
  CHECK_THAT(gpu_refusal("C: i:grid j:grid k:local"), has_text("use group, not local"));
  CHECK_THAT(gpu_refusal("C: i:grid j:group k"), has_text("use local, not group"));
  CHECK_THAT(gpu_refusal("C: i:grid k j"), has_text("must enclose the reduction"));
  CHECK_THAT(gpu_refusal("C: i:local j:local k"),
             has_text("600000 threads, and the device allows 1024"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local pack(B) k"), has_text("bytes of shared memory"));
  CHECK_THAT(gpu_refusal("C: i:grid pack(A) j:local k"), has_text("must stand after all grid"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local pack(A,buffers=2) k"), has_text("needs a serial loop"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local pack(A,along=j) k"), has_text("holds no digit of j"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local k pack(A,buffers=2) pack(B)"),
             has_text("as many buffers"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local k pack(A,buffers=99)"),
             has_text("expected 1 to 8 buffers"));
  CHECK_THAT(gpu_refusal("C: i:grid j:local k pack(A,wide=2)"),
             has_text("expected 'along', 'buffers' or 'swizzled'"));

  Target small_grid = generic_cuda(80);
  small_grid.limits.grid_blocks = 65535;
  CHECK_THAT(gpu_refusal("C: i:grid j:grid k", typed_gemm(), small_grid),
             has_text("600000 blocks"));
}

TEST_CASE("tensor cores need the right device, types and tile") {
  const std::string loops = "C: i/16:grid j/8:grid k/16 ";
  const std::string tile = "i%16:matrix j%8:matrix k%16:matrix";
  const std::string schedule = loops + "pack(A) pack(B) " + tile;
  CHECK(gpu_refusal(schedule, typed_gemm("f16")) == "accepted");
  CHECK_THAT(gpu_refusal(schedule, typed_gemm("f16"), generic_cuda(75)), has_text("tensor cores"));
  CHECK_THAT(gpu_refusal(schedule, typed_gemm("f32")), has_text("--tf32"));
  CHECK_THAT(gpu_refusal(loops + "pack(A) " + tile, typed_gemm("f16")), has_text("must be packed"));
  CHECK_THAT(
      gpu_refusal(loops + "pack(A) pack(B) j%8:matrix i%16:matrix k%16:matrix", typed_gemm("f16")),
      has_text("a matrix is three digits"));
}

TEST_CASE("TF32 is used only when asked for, and is then in the key") {
  Target asked = generic_cuda(90);
  asked.tf32 = true;
  CHECK(target_key(asked) != target_key(generic_cuda(90)));
  CHECK_THAT(first_schedule(typed_gemm(), asked, {}), has_text("k%8:matrix"));
  CHECK_THAT(first_schedule(typed_gemm(), generic_cuda(90), {}), !has_text("matrix"));
  CHECK_THROWS_AS(KernelSearch(typed_gemm(), generic_cuda(90), {.space = {{"matrix", {1}}}}),
                  InputError);
}

TEST_CASE("a search starts with tensor cores and without") {
  KernelSearch search(typed_gemm("f16"), generic_cuda(90), {});
  int with = 0;
  for (int trial = 0; trial < 6; ++trial) {
    with += search.ask().value_or(Candidate{}).schedule.find("matrix") != std::string::npos ? 1 : 0;
  }
  CHECK(with > 0);
  CHECK(with < 6);
}

TEST_CASE("a space that forces local and group splits gets them") {
  const KnobChoices space{{"upcast.i", {2}}, {"local.i", {1}}, {"local.j", {8}}, {"group.k", {16}}};
  for (std::string_view isa : gpu_isas()) {
    const std::string schedule =
        first_schedule(typed_gemm(), generic_gpu(isa).value_or(Target{}), {.space = space});
    CHECK_THAT(schedule, has_text("%2:upcast") && has_text("%8:local") && has_text("%16:group"));
  }
}

TEST_CASE("the classic space has divisors, and nothing else varies") {
  const Kernel kernel =
      kernel_of("in A: f32[1030, 18]\nout Y: f32[1030]\nY[i] = sum(k < 18: A[i, k])");
  const Target target = generic_cuda(80);
  KnobChoices varying;
  for (const Knob& knob : explain(kernel, target, {}, "s0: a0:grid a1", "kopt").knobs) {
    if (knob.values.size() > 1) varying[knob.name] = knob.values;
  }
  CHECK(varying == KnobChoices{{"upcast.i", {1, 2, 5}},
                               {"local.i", {1, 5, 10, 103, 206}},
                               {"unroll.k", {1, 2, 3, 6}},
                               {"group.k", {1, 6, 9, 18}}});
  CHECK_THROWS_WITH(KernelSearch(kernel, target, {.named_space = "other"}), has_text("only kopt"));
}

TEST_CASE("the heuristic keeps within a small device's limits") {
  Target target = generic_gpu("opencl").value_or(Target{});
  target.limits.block_threads = GENERATE(1, 24, 64);
  target.limits.shared_bytes = 1024;
  for (const Kernel& kernel :
       {typed_gemm(), kernel_of("in A: f64[999999]\nout Y: f64[]\nY[] = sum(k < 999999: A[k])"),
        kernel_of("in A: f32[500, 600]\nout Y: f32[600, 500]\nY[i, j] = A[j, i]")}) {
    const Program program =
        generate(kernel, target, KernelSearch(kernel, target, {}).baseline().schedule);
    for (const GpuLaunch& launch : program.launches) {
      CHECK(launch.threads <= target.limits.block_threads);
      CHECK(launch.shared_bytes <= target.limits.shared_bytes);
    }
  }
}

Program heuristic_program(const std::string& body) {
  const Kernel kernel = kernel_of(body);
  return generate(kernel, generic_cuda(90),
                  KernelSearch(kernel, generic_cuda(90), {}).baseline().schedule);
}

TEST_CASE("a large reduction with few outputs fills the device") {
  const std::string body = GENERATE(
      "in X: f32[65536, 4, 64]\nout Y: f32[4]\nY[c] = sum(n < 65536, p < 64: X[n, c, p])",
      "in X: f32[256, 64, 196]\nout Y: f32[64]\nY[c] = sum(n < 256, p < 196: X[n, c, p])",
      "in A: f32[4, 1000000]\nout Y: f32[4, 4]\nY[i, j] = sum(k < 1000000: A[i, k] * A[j, k])");
  const GpuLaunch launch = heuristic_program(body).launches.at(0);
  CHECK(launch.threads >= 128);
  CHECK(launch.blocks >= 256);
}

TEST_CASE("a term of any form is tiled, and a costly one in a small tile") {
  const auto program = [](const std::string& term) {
    return heuristic_program(
        "in A: f32[2048, 256]\nin B: f32[2048, 256]\nin S: f32[256]\nout Y: f32[2048, 2048]\nY[i, "
        "j] = sum(k < 256: " +
        term + ")");
  };
  CHECK(program("A[i, k] * B[j, k] * S[k]").launches.at(0).shared_bytes > 0);
  const Program costly = program("sin(A[i, k] + B[j, k])");
  CHECK(costly.launches.at(0).shared_bytes > 0);
  CHECK(costly.source.size() < program("A[i, k] * B[j, k]").source.size() / 4);
}

TEST_CASE("a GPU's indices have 64 bits only where they need them") {
  const auto source = [](const std::string& size) {
    const Kernel kernel = kernel_of("inout X: u8[" + size + "]\nX[i] = X[i] + 1");
    return generate(kernel, generic_cuda(90),
                    positional_schedule(kernel, "X: i/256:grid i%256:local"))
        .source;
  };
  CHECK_THAT(source("2147483392"), !has_text("long long"));
  CHECK_THAT(source("2147483904"), has_text("long long"));
}

TEST_CASE("a name that CUDA or C++ has taken cannot be exported") {
  for (const char* name : {"class", "norm", "min", "float4", "cudaMalloc", "threadIdx"}) {
    CHECK_THROWS_WITH(export_source({}, typed_gemm(), name, DeviceKind::cuda),
                      has_text("--symbol"));
  }
  CHECK_NOTHROW(export_source({}, typed_gemm(), "cumsum", DeviceKind::cuda));
}

}  // namespace
}  // namespace kerntune
