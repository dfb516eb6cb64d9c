// Tensor cores, as data. Lowering knows no instruction but through these tables.
#pragma once

#include <string_view>
#include <vector>

#include "tuner/kernel/dtype.h"
#include "tuner/target/target.h"

namespace kerntune {

// The warp that tensor cores and shuffles are written for. Heuristics use the target's own.
inline constexpr int kWarpThreads = 32;

// A warp's lanes lie over a matrix in this many rows of this many.
inline constexpr int kFragmentRows = 8;
inline constexpr int kLanesInARow = 4;

// How a warp holds a matrix. Register r of lane l has `run` neighbours of one row, starting at
//   (l / 4, l % 4 * run) + corners[r].
// A factor's columns run along the reduction.
struct Fragment {
  struct Corner {
    int row;
    int column;
  };
  int run;
  std::vector<Corner> corners;
};

// One instruction with which a warp adds A[m, k] * B[n, k] to f32 sums C[m, n].
struct MatrixUnit {
  DType input;            // How the factors lie in memory.
  std::string_view name;  // PTX's name for their type.
  int m;
  int n;
  int k;
  Fragment a;
  Fragment b;
  Fragment c;  // Here each element of a run has a register to itself.
};

// The target's unit for factors of that type, or null. f32 has one only if `tf32` is set.
const MatrixUnit* matrix_unit(const Target& target, DType input);

// Whether the target copies from global to shared memory in the background.
bool has_async_copies(const Target& target);

}  // namespace kerntune
