// Small databases of real kernels and schedules, with made-up times.
#pragma once

#include <fmt/format.h>

#include <sstream>
#include <string>

#include "db/store.h"
#include "proto/kernel_bytes.h"
#include "server/cache/export_import.h"
#include "tests/support/temp_dir.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {

inline Kernel gemm(int64_t m, int64_t n = 64, int64_t k = 64) {
  return parse_kernels(read_text(KERNTUNE_SOURCE_DIR "/docs/examples/gemm.kern"), "gemm",
                       {{"M", m}, {"N", n}, {"K", k}})[0];
}

inline Target example_cpu(int threads = 2) {
  Target target = generic_cpu("avx2").value_or(Target{});
  target.model = "Example CPU";
  target.compiler = "gcc 12.2.0";
  target.threads = threads;
  return target;
}

inline CacheKey key_of(const Kernel& kernel, const Target& target = example_cpu()) {
  return {kernel_key(kernel), target_key(target)};
}

// A kernel as tuning leaves it: one trial, one search and a winner.
struct Tuned {
  Kernel kernel = gemm(64);
  Target target = example_cpu();
  double time_ms = 2;
  int generator = kGeneratorVersion;
  int64_t created = 1000;
  KnobChoices space{};  // The winner is the first candidate of this space.

  Winner add_to(Store& store) const {
    const CacheKey key = key_of(kernel, target);
    const Score score{KernelSearch(kernel, target, {.space = space}).ask().value_or(Candidate{}),
                      time_ms, 8};
    Winner winner{score, generate(kernel, target, score.candidate.schedule), generator, true,
                  created};
    store.add_kernel(kernel, kernel_bytes(kernel));
    store.add_target({.target = target, .cores = target.threads, .default_cache = target.cache});
    store.add_trial(
        key,
        {generator, "space", Phase::race, score.candidate, {Outcome::ok, time_ms, 5}, created});
    store.add_search(
        key, {generator, "space", {10, 0}, {9.5, 1}, SearchEnding::completed, score, created});
    store.set_winner(key, winner);
    return winner;
  }

  Winner add_to(const std::string& db_path) const {
    Store store(db_path);
    return add_to(store);
  }
};

inline std::string export_all(const std::string& db_path) {
  std::ostringstream out;
  export_results(db_path, out, {.trials = true});
  return out.str();
}

inline ImportReport import_text(const std::string& db_path, const std::string& text,
                                const ImportOptions& options = {}) {
  std::istringstream in(text);
  return import_results(db_path, in, "in.jsonl", options);
}

}  // namespace kerntune::testing
