#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/base/interval.h"
#include "tuner/kernel/kernel.h"
#include "tuner/target/target.h"

namespace kerntune {

// Raised when a release lowers or renders differently. Results of an older one are stale.
inline constexpr int kGeneratorVersion = 3;
// Raised only when a release mends wrong values. An older generator's code is never served.
inline constexpr int kOldestTrustedGenerator = 2;

// One axis of a GPU's grid.
struct GridAxis {
  int64_t blocks = 1;
  int threads = 1;  // Of each block.
  // Unless `per_block` is 0, `blocks` is multiplied by that scalar over `per_block`, rounded up.
  int scalar = 0;
  int64_t per_block = 0;
  bool operator==(const GridAxis&) const = default;
};

// One call of a GPU function.
struct GpuLaunch {
  std::string function;
  int64_t blocks = 1;
  int threads = 1;               // Of each block.
  int64_t shared_bytes = 0;      // CUDA's launch passes it. OpenCL's source declares it.
  std::vector<GridAxis> grid{};  // Up to three axes, in place of `blocks` and `threads`.
  bool prepares = false;         // Whether it is part of the prepare step.
  bool operator==(const GpuLaunch&) const = default;

  // The three axes of a call with these scalars.
  std::array<GridAxis, 3> axes(std::span<const uint64_t> scalars) const {
    std::array<GridAxis, 3> all{GridAxis{blocks, threads}};
    std::ranges::copy(grid, all.begin());
    for (GridAxis& axis : all) {
      if (axis.per_block == 0) continue;
      axis.blocks *= ceil_div(static_cast<int64_t>(scalars[axis.scalar]), axis.per_block);
    }
    return all;
  }
};

// Generated code for one schedule of one kernel. It holds none of the kernel's names.
//
// For a CPU, `source` is a C file that exports nothing and defines
//   static void kt_kernel(const float *a0, float *a1, ..., void *scratch);
// with one pointer per kernel argument. `scratch` is 64-byte aligned and holds garbage.
//
// For a GPU, `source` is CUDA or OpenCL C that includes nothing, and `launches` run in order. Each
// function takes one pointer per kernel argument and then `scratch`, all aligned to 16 bytes.
//
// If `prepared_bytes` is not 0, a pointer to that much memory follows `scratch`. A prepare step
// fills it once from the inputs, outside the timing: `kt_prepare` on a CPU, which has kt_kernel's
// parameters, or the launches marked `prepares`. Any `scalars` come last, as 64-bit integers. A
// formula's are its run-time sizes, which the caller must keep within their ranges.
struct Program {
  std::string source;
  int64_t scratch_bytes = 0;
  std::vector<GpuLaunch> launches{};
  int64_t prepared_bytes = 0;
  std::vector<uint64_t> scalars{};  // The values that it is timed with.
  std::vector<int64_t> tiles{};     // Its steps along run-time sizes, whose edges are checked.
  bool operator==(const Program&) const = default;
};

}  // namespace kerntune
