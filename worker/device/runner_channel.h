#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "tuner/search/measurement.h"
#include "worker/device/posix.h"
#include "worker/device/runner_protocol.h"

namespace kerntune {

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

// KERNTUNE_RUNNER, else the kerntune-runner beside this executable.
std::string runner_path();

// A kerntune-runner process and the socket to it. The destructor kills it. Not thread-safe.
class RunnerChannel {
 public:
  // `environment` is as for ChildProcess. Throws Error if the program cannot be started.
  explicit RunnerChannel(std::vector<std::string> environment = {});

  bool usable() const;

  // Sends a request and returns the reply. Throws TrialFailure if the runner dies or passes the
  // deadline, Disturbed if it is killed or frozen from outside, and Stopped. After those, and after
  // any reply but `done`, the runner is gone.
  runner::Message call(runner::Kind kind, const std::string& payload, Instant deadline,
                       const std::stop_token& stop);

 private:
  runner::Message exchange(runner::Kind kind, const std::string& payload, Instant deadline,
                           const std::stop_token& stop);
  [[noreturn]] void report_death(const std::stop_token& stop);

  FileDescriptor socket_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace kerntune
