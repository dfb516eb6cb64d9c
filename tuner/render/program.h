#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/target/target.h"

namespace kerntune {

// Raised when a release lowers or renders differently. Results of an older one are stale.
inline constexpr int kGeneratorVersion = 2;
// Raised only when a release mends wrong values. An older generator's code is never served.
inline constexpr int kOldestTrustedGenerator = 2;

// One call of a GPU function, over a one-dimensional grid of one-dimensional blocks.
struct GpuLaunch {
  std::string function;
  int64_t blocks = 1;
  int threads = 1;           // Of each block.
  int64_t shared_bytes = 0;  // CUDA's launch passes it. OpenCL's source declares it.
  bool operator==(const GpuLaunch&) const = default;
};

// Generated code for one schedule of one kernel. It holds none of the kernel's names.
//
// For a CPU, `source` is a C file that exports nothing and defines
//   static void kt_kernel(const float *a0, float *a1, ..., void *scratch);
// with one pointer per kernel argument. `scratch` is 64-byte aligned and holds garbage.
//
// For a GPU, `source` is CUDA or OpenCL C that includes nothing, and `launches` run in order. Each
// function takes one pointer per kernel argument and then `scratch`, all aligned to 16 bytes.
struct Program {
  std::string source;
  int64_t scratch_bytes = 0;
  std::vector<GpuLaunch> launches{};
  bool operator==(const Program&) const = default;
};

// The program's source followed by the exports `symbol` and `symbol_scratch_bytes`. Throws
// InputError, with a hint at --symbol, if the name would clash with C, libc or the generated code.
// OpenCL has no exports, so its source only gains a comment on the arguments.
std::string export_source(const Program& program, const Kernel& kernel, std::string_view symbol,
                          DeviceKind kind = DeviceKind::cpu);
// Declares those exports for C and C++. It is not for OpenCL.
std::string export_header(const Kernel& kernel, std::string_view symbol, DeviceKind kind);

}  // namespace kerntune
