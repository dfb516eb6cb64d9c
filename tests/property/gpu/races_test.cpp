// PoCL hides a missing barrier, and Oclgrind does not.
#include <fmt/format.h>

#include <cstdlib>

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/property/support/fusable_kernels.h"
#include "tests/support/worker_environment.h"
#include "tuner/tunable/formula.h"

namespace kerntune {
namespace {

const Target kTarget = generic_gpu("opencl").value_or(Target{});

// What Oclgrind says of each launch. It exits with 0 even after a race, so only this counts.
std::string complaints(const Kernel& kernel, const Program& program, int byte = 1) {
  const testing::TempDir folder;
  const std::string source = folder.write("kernel.cl", program.source);
  std::string said;
  for (const GpuLaunch& launch : program.launches) {
    std::string text = fmt::format("{}\n{}\n{} 1 1\n{} 1 1\n", source, launch.function,
                                   launch.blocks * launch.threads, launch.threads);
    for (int index = 0; index < kernel.argument_count(); ++index) {
      text += fmt::format("<size={} uchar fill={}>\n", kernel.tensors[index].bytes(), byte);
    }
    text += fmt::format("<size={} uchar fill=1>\n", program.scratch_bytes + 16);
    if (program.prepared_bytes > 0)
      text += fmt::format("<size={} uchar fill=1>\n", program.prepared_bytes);
    // The optimiser makes intrinsics that Oclgrind lacks.
    const std::string command = fmt::format(
        "oclgrind-kernel --data-races --uniform-writes --build-options -cl-opt-disable '{}' >'{}' "
        "2>&1",
        folder.write("launch.sim", text), folder.file("log"));
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    said += testing::read_text(folder.file("log"));
    INFO(said);
    REQUIRE(status == 0);
  }
  return said;
}

const std::string kSilence;

const char* const kGemm = R"(in A: f32[13, 44]
  in B: f32[44, 20]
  out C: f32[13, 20]
  C[i, j] = sum(k < 44: A[i, k] * B[k, j]))";

TEST_CASE("staging and group reductions have no races", "[oclgrind]") {
  for (const char* body : {kGemm, "in X: f32[3, 300]\nout Y: f32[3]\nY[i] = max(j < 300: X[i, j])",
                           "in X: f32[20, 36]\nout Y: f32[36, 20]\nY[i, j] = X[j, i]"}) {
    const Kernel kernel = testing::kernel_of(body);
    for (uint64_t seed : testing::seeds(1)) {
      Random random(seed);
      for (const std::string& schedule : testing::random_schedules(kernel, kTarget, 5, random)) {
        INFO(named_schedule(kernel, schedule));
        CHECK(complaints(kernel, generate(kernel, kTarget, schedule)) == kSilence);
      }
    }
  }
}

TEST_CASE("fused stages have no races", "[oclgrind]") {
  for (uint64_t seed : testing::seeds(8)) {
    Random random(seed);
    const std::string body = testing::random_fusable_kernel(random);
    INFO("seed " << seed << "\n" << body);
    const Kernel kernel = testing::kernel_of(body);
    const std::string schedule = testing::random_schedules(kernel, kTarget, 1, random, 1)[0];
    INFO(named_schedule(kernel, schedule));
    // Floats of these bytes are NaN, which makes an online group repeat its pass.
    CHECK(complaints(kernel, generate(kernel, kTarget, schedule), seed % 2 == 0 ? 1 : 255) ==
          kSilence);
  }
}

TEST_CASE("every barrier is needed, and Oclgrind misses the loss of none", "[oclgrind]") {
  const Kernel kernel = testing::kernel_of(kGemm);
  const std::string schedule = GENERATE(
      "C: j/8:grid i/4%2:local j%8:local i/8 k/4 pack(A,buffers=2) pack(B,buffers=2) k%4:unroll "
      "i%4:upcast",
      "C: j:grid k%64:group i");
  const Program right = generate(kernel, kTarget, positional_schedule(kernel, schedule));
  INFO(schedule);
  CHECK(complaints(kernel, right) == kSilence);
  const std::string barrier = "barrier(CLK_LOCAL_MEM_FENCE);";
  int barriers = 0;
  for (size_t at = 0; (at = right.source.find(barrier, at + 1)) != std::string::npos; ++barriers) {
    Program planted = right;
    planted.source.erase(at, barrier.size());
    INFO("barrier " << barriers);
    CHECK_THAT(complaints(kernel, planted), has_text("data race"));
  }
  CHECK(barriers >= 2);
}

}  // namespace
}  // namespace kerntune
