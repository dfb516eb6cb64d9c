#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "tuner/render/program.h"
#include "tuner/target/target.h"
#include "worker/device/runner_process.h"

namespace kerntune {

// A library, or why there is none; std::monostate if there was no time to find out.
using Built = std::variant<std::monostate, SharedLibrary, Measurement>;

struct BuildLimits {
  Seconds timeout;                      // For each program.
  Instant last_start = Instant::max();  // Does not apply to the first program.
  Instant deadline = Instant::max();
  bool finish_first = true;  // Whether the first program may pass the deadline.
};

// Compiles programs on all cores. It keeps recent libraries, so that a race need not compile its
// finalists again. Not thread-safe.
class LibraryCache {
 public:
  // Throws Error if the compiler is broken, and Stopped.
  std::vector<Built> build(const Kernel& kernel, const Target& target,
                           std::span<const Program> programs, const BuildLimits& limits,
                           const std::stop_token& stop);
  void clear();

 private:
  std::unordered_map<std::string, SharedLibrary> libraries_;  // By a hash of all that shapes one.
  size_t bytes_ = 0;
};

}  // namespace kerntune
