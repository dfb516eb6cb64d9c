// Random placements, masks and reducers against the evaluator, on every kind of device.
#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/property/support/checks.h"
#include "tests/property/support/fusable_kernels.h"
#include "tests/support/attention.h"
#include "tests/support/devices.h"
#include "tests/verifier/verifier.h"
#include "tuner/tunable/formula.h"

namespace kerntune::testing {
namespace {

constexpr double kFusing = 0.9;

TEST_CASE("fused kernels are right on a CPU", "[cpu]") {
  check_on("cpu", {24, 3, kFusing}, random_fusable_kernel);
}

TEST_CASE("fused kernels are right in CUDA", "[cuda]") {
  check_on("cuda", {12, 2, kFusing}, random_fusable_kernel);
}

TEST_CASE("fused kernels are right in OpenCL", "[opencl]") {
  check_on("opencl", {4, 2, kFusing}, random_fusable_kernel);
}

TEST_CASE("chains of tensor-core products are right", "[matrix]") {
  check_on("cuda", {4, 3, kFusing}, [](Random& random) {
    return random_attention(random, random.chance(0.5) ? "f16" : "bf16");
  });
}

TEST_CASE("partial tiles and uneven parts are right", "[edges]") {
  const WorkerEnvironment environment;
  const FakeCuda cuda;
  const auto check = [](const char* device, const std::string& body, const char* schedule) {
    const Kernel kernel = kernel_of(body);
    const auto backend = open_backend(device);
    require_correct(*backend, kernel, backend->target(), {positional_schedule(kernel, schedule)});
  };
  // A masked read of a tmp in registers.
  check("cuda", "in X: i32[10]\ntmp T: i32[10]\nout Y: bool[10]\nT[i] = X[i] + 1\nY[i] = T[i] > 3",
        "fuse(T,Y: i/4); T: i:local; Y: i:local");
  // The first turn is peeled, and its block's test must not serve the later ones.
  check("cpu", Attention{1, 33, 53, 4, "f32", "j // 8 <= i // 4"}.text(),
        "fuse(S,M,P,L,O: i, online=8, split=3); S: j d; M: j; P: j; L: j; O: d j");
}

TEST_CASE("every pass keeps fused nests valid, and their texts round-trip", "[verify]") {
  std::vector<Target> targets{generic_cuda(90), generic_gpu("opencl").value_or(Target{}),
                              generic_cpu("avx2").value_or(Target{})};
  targets.back().threads = 3;
  std::string all;
  for (const uint64_t seed : seeds(40)) {
    Random random(seed);
    const std::string body = random_fusable_kernel(random);
    INFO("seed " << seed << "\n" << body);
    const Kernel kernel = kernel_of(body);
    for (const Target& target : targets) {
      for (const std::string& schedule : random_schedules(kernel, target, 1, random, kFusing)) {
        INFO(describe(target) << "\n" << named_schedule(kernel, schedule));
        CHECK(positional_schedule(kernel, named_schedule(kernel, schedule)) == schedule);
        CHECK_NOTHROW(verify_lowering(kernel, target, schedule));
        CHECK_FALSE(explain(kernel, target, {}, schedule).passes.empty());
        all += schedule;
      }
    }
  }
  for (const char* feature :
       {"scan(", "share(", "prefetch(", "fuse(", "online=", "split=", "epilogue()", ":matrix"}) {
    CHECK_THAT(all, has_text(feature));
  }
}

}  // namespace
}  // namespace kerntune::testing
