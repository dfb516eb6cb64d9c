#pragma once

#include <exception>
#include <map>
#include <memory>
#include <string>

#include "tuner/kernel/kernel.h"
#include "tuner/search/measurement.h"
#include "worker/device/posix.h"
#include "worker/device/runner_protocol.h"

namespace kerntune {

// A compiled candidate.
struct Library {
  std::string bytes;
  int64_t scratch_bytes = 0;
};
using SharedLibrary = std::shared_ptr<const Library>;

// Ends one trial with a failure that is the candidate's doing.
class TrialFailure : public std::exception {
 public:
  TrialFailure(Outcome outcome, std::string message)
      : measurement_{.outcome = outcome, .message = std::move(message)} {}

  const Measurement& measurement() const { return measurement_; }
  const char* what() const noexcept override { return measurement_.message.c_str(); }

 private:
  Measurement measurement_;
};

// A kerntune-runner process that holds one kernel's test data. The program is KERNTUNE_RUNNER, else
// the one beside this executable. Calls throw TrialFailure, Error or Stopped, after which the
// runner may no longer be usable(). Not thread-safe.
class RunnerProcess {
 public:
  // `kernel` must outlive the runner. Throws Error if the test data does not fit in memory.
  // `pinned` gives each OpenMP thread a core of its own, unless the environment says otherwise.
  RunnerProcess(const Kernel& kernel, bool pinned, const std::stop_token& stop);

  bool usable() const;
  // Libraries are never unloaded, so a runner should be replaced after some hundreds.
  size_t library_count() const { return programs_.size(); }

  // These fill in the request's `program`.
  runner::Checked check(const SharedLibrary& library, runner::Check request,
                        const std::stop_token& stop);
  runner::Timed time(const SharedLibrary& library, runner::Time request,
                     const std::stop_token& stop);

 private:
  int open(const SharedLibrary& library, double timeout, const std::stop_token& stop);
  std::string call(runner::Kind kind, const std::string& payload, Seconds patience,
                   const std::stop_token& stop);
  std::string exchange(runner::Kind kind, const std::string& payload, Seconds patience,
                       const std::stop_token& stop);
  [[noreturn]] void report_death(const std::stop_token& stop);
  [[noreturn]] void report(const runner::Message& reply) const;

  const Kernel& kernel_;
  FileDescriptor socket_;
  std::unique_ptr<ChildProcess> process_;
  std::map<SharedLibrary, int> programs_;
  int64_t spare_memory_ = 0;
  Seconds overhead_{0};  // A generous bound on the runner's own work for one request.
};

// Throws KernelError if a runner for the kernel would not fit in memory, and else returns what is
// left.
int64_t require_memory(const Kernel& kernel);

}  // namespace kerntune
