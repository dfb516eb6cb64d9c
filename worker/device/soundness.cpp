#include "worker/device/soundness.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

constexpr std::string_view kSoundKernel = R"(kernel soundness {
  in X: f32[64, 64]
  out Y: f32[64]
  Y[i] = sum(j < 64: exp(X[i, j]) + log(X[i, j] + 2))
})";

// The stack is deeper than that of the largest tile.
constexpr std::string_view kOnEveryThread = R"(#define kt_kernel kt_sound_kernel
{}
#undef kt_kernel
static __attribute__((noinline)) void kt_fill_stack(void) {{
  volatile char stack[128 << 10];
  for (size_t at = sizeof stack; at > 0; at -= 1024) stack[at - 1] = 0;
}}
static void kt_kernel(const float *x, float *y, void *scratch) {{
#pragma omp parallel num_threads({})
  kt_fill_stack();
  kt_sound_kernel(x, y, scratch);
}}
)";

}  // namespace

SoundnessTest::SoundnessTest(const Target& target, int64_t scratch_bytes)
    : kernel(parse_kernels(kSoundKernel).at(0)),
      program(generate(kernel, target, KernelSearch(kernel, target, {}).baseline().schedule)) {
  program.scratch_bytes = std::max(program.scratch_bytes, scratch_bytes);
  if (!target.is_gpu())
    program.source = fmt::format(kOnEveryThread, program.source, target.threads);
  // No cache, ours or a driver's, may stand in for the compiler.
  program.source += fmt::format("typedef int kt_unique{};\n", std::random_device()());
}

}  // namespace kerntune
