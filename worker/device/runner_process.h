#pragma once

#include <map>
#include <memory>
#include <string>

#include "tuner/kernel/kernel.h"
#include "worker/device/runner_channel.h"

namespace kerntune {

// A compiled candidate.
struct Library : runner::Open {
  int64_t spill_bytes = 0;
};
using SharedLibrary = std::shared_ptr<const Library>;

struct RunnerSetup {
  DeviceChoice device;
  // Gives each OpenMP thread a core of its own, unless the environment says otherwise.
  bool pinned = false;
  // For a user's own source. Its runner serves no other kernel.
  std::shared_ptr<const Sandbox> sandbox{};
  std::vector<int> files{};
  int threads = 0;  // OpenMP's default.
  bool operator==(const RunnerSetup&) const = default;
};

// A runner that holds one kernel's test data. Calls throw TrialFailure, Error or Stopped, after
// which the runner may no longer be usable(). Not thread-safe.
class RunnerProcess {
 public:
  // Starts a process, unless it is given one that has loaded no kernel.
  explicit RunnerProcess(RunnerSetup setup, std::unique_ptr<RunnerChannel> started = nullptr);

  const RunnerSetup& setup() const { return setup_; }
  bool usable() const { return channel_->usable(); }
  // Libraries stay as long as their kernel, which should be loaded afresh after some hundreds.
  size_t library_count() const { return programs_.size(); }

  // `kernel` must outlive its use here. Throws KernelError if the test data does not fit.
  void load(const Kernel& kernel, runner::Load request, const std::stop_token& stop);
  // Frees the kernel's data and libraries, and returns whether the runner can load another. That of
  // a CPU never can.
  bool unload(const std::stop_token& stop);

  // These fill in the request's `program`.
  runner::Checked check(const SharedLibrary& library, runner::Check request,
                        const std::stop_token& stop);
  runner::Examined examine(const SharedLibrary& library, runner::Examine request,
                           const std::stop_token& stop);
  runner::Timed time(const SharedLibrary& library, runner::Time request,
                     const std::stop_token& stop);

 private:
  int open(const SharedLibrary& library, double timeout, const std::stop_token& stop);
  std::string call(runner::Kind kind, const std::string& payload, Seconds patience,
                   const std::stop_token& stop);
  [[noreturn]] void report_timeout(std::string_view what) const;
  [[noreturn]] void report(const runner::Message& reply) const;

  RunnerSetup setup_;
  std::unique_ptr<RunnerChannel> channel_;
  const Kernel* kernel_ = nullptr;
  std::map<SharedLibrary, int> programs_;
  int64_t spare_memory_ = 0;
  Seconds overhead_;    // A generous bound on the runner's own work for one request.
  double timeout_ = 0;  // Of the latest run, for messages.
};

// What a runner's buffers for the kernel take on the device, without any scratch.
int64_t buffer_bytes(const Kernel& kernel);

// Throws KernelError if a runner for the kernel would not fit in the host's memory, and else
// returns what is left.
int64_t require_memory(const Kernel& kernel, const DeviceChoice& device);

}  // namespace kerntune
