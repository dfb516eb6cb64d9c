#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "worker/device/c_compiler.h"
#include "worker/device/runner_channel.h"

namespace kerntune {

// Runs NVRTC or an OpenCL compiler in runner processes, one for each thread that asks at the same
// time. Unlike a library call, a process can be ended when time is up, and may crash. Thread-safe.
class GpuCompilerPool {
 public:
  // `sandbox` is for a user's own source, and must outlive the pool.
  explicit GpuCompilerPool(const Sandbox* sandbox) : sandbox_(sandbox) {}

  // A failure is the source's fault. Throws Error for any other, and Stopped.
  Compiled compile(const DeviceChoice& device, const std::string& source, const OwnCode& own,
                   Instant deadline, const std::stop_token& stop);
  // Ends the idle processes.
  void clear();

 private:
  struct Compiler {
    DeviceChoice device;
    std::unique_ptr<RunnerChannel> channel;
  };

  Compiler take(const DeviceChoice& device);

  const Sandbox* sandbox_;
  std::mutex mutex_;
  std::vector<Compiler> idle_;
};

}  // namespace kerntune
