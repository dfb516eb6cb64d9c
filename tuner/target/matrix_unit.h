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

// One instruction with which a warp adds A[m, k] * B[n, k] to the sums C[m, n].
struct MatrixUnit {
  DType a_type;  // How the factors lie in memory.
  DType b_type;
  DType sum_type;
  std::string_view name;
  std::string_view ptx_types;  // Of the result, A, B and C.
  int m;
  int n;
  int k;
  Fragment a;
  Fragment b;
  Fragment c;  // Here each element of a run has a register to itself.

  // A matrix load can transpose only elements of 16 bits.
  bool needs_rows_along_depth() const { return bytes_of(a_type) == 1; }
};

// The target's unit for factors of those types, or null. f32 has one only if `tf32` is set.
const MatrixUnit* matrix_unit(const Target& target, DType a, DType b);
inline const MatrixUnit* matrix_unit(const Target& target, DType both) {
  return matrix_unit(target, both, both);
}

// Whether the target copies from global to shared memory in the background.
bool has_async_copies(const Target& target);

}  // namespace kerntune
