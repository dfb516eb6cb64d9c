// Fills a database for benchmarks.
#pragma once

#include "db/store.h"
#include "proto/kernel_bytes.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {

inline constexpr int kRealKernels = 2000;

inline Kernel gemm(int64_t m, int64_t n = 512) {
  return parse_kernels(R"(kernel gemm {
    size M = 1, N = 1, K = 512
    in A: f32[M, K]
    in B: f32[K, N]
    out C: f32[M, N]
    C[i, j] = sum(k < K: A[i, k] * B[k, j])
  })",
                       "gemm", {{"M", m}, {"N", n}})[0];
}

inline Kernel stored_kernel(int index) { return gemm(512 + index); }

// Real kernels, and then copies of one under random keys and scales. All have one structure, the
// worst case for `nearest`. Sources are left out: no case reads them, and they would take 10 GB.
inline void fill(const std::string& path, int64_t results) {
  Store store(path);
  Connection& connection = store.connection();
  connection.execute_script("PRAGMA cache_size = -1000000");
  const Target target = generic_cpu("avx2").value_or(Target{});
  const Candidate candidate = KernelSearch(stored_kernel(0), target, {}).baseline();
  Transaction transaction = store.transaction();
  store.add_target({.target = target});
  for (int index = 0; index < kRealKernels; ++index) {
    const Kernel kernel = stored_kernel(index);
    store.add_kernel(kernel, kernel_bytes(kernel));
    store.set_winner({kernel_key(kernel), target_key(target)}, {.score = {candidate, 1, 2}});
  }
  connection.execute(
      "WITH RECURSIVE n(i) AS (SELECT ?1 + 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2) "
      "INSERT INTO kernels SELECT i, lower(hex(randomblob(32))), name, definition, structure, "
      "outline, 20 + 20.0 * i / ?2, extents FROM n CROSS JOIN kernels WHERE id = 1",
      kRealKernels, results);
  connection.execute(
      "INSERT INTO winners SELECT k.id, target_id, k.key, k.structure, k.outline, k.scale, "
      "generator, raced, schedule, config, time_ms, baseline_ms, spread, created - ?2 + k.id, "
      "scratch_bytes, launches, source, 'gemm,' || k.id || ',512,512,', "
      "checksum(k.key, schedule, config), program_checksum "
      "FROM winners CROSS JOIN kernels AS k WHERE kernel_id = 1 AND k.id > ?1",
      kRealKernels, results + 1);
  transaction.commit();
}

}  // namespace kerntune
