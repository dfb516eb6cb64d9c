#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <variant>

#include "tuner/render/program.h"
#include "worker/device/gpu_compiler_pool.h"
#include "worker/device/runner_process.h"
#include "worker/device/source_build.h"

namespace kerntune {

// A library, or why there is none; std::monostate if there was no time to find out.
using Built = std::variant<std::monostate, SharedLibrary, Measurement>;

// Compiles programs for one device. It keeps recent libraries, so that a race need not compile its
// finalists again. Thread-safe.
class LibraryCache {
 public:
  // For generated code.
  LibraryCache() : gpu_compilers_(nullptr) {}
  // For one source kernel. Both must outlive it.
  LibraryCache(const SourceBuild& own, const Sandbox& sandbox)
      : own_(&own), sandbox_(&sandbox), gpu_compilers_(&sandbox) {}

  // A program that takes longer than `timeout` has failed, but one that only passes `deadline` has
  // not. Throws Error if the compiler is broken, and Stopped.
  Built build(const Kernel& kernel, const Target& target, const DeviceChoice& device,
              const Program& program, Seconds timeout, Instant deadline,
              const std::stop_token& stop);
  // Also ends the compilers that wait for work.
  void clear();

 private:
  SharedLibrary find(const std::string& key);
  void keep(const std::string& key, const SharedLibrary& library);
  Compiled compile(const std::string& source, const OwnCode& own, const Target& target,
                   const DeviceChoice& device, Instant deadline, const std::stop_token& stop);

  const SourceBuild* own_ = nullptr;
  const Sandbox* sandbox_ = nullptr;
  GpuCompilerPool gpu_compilers_;
  std::mutex mutex_;
  std::unordered_map<std::string, SharedLibrary> libraries_;  // By a hash of all that shapes one.
  size_t bytes_ = 0;
};

}  // namespace kerntune
