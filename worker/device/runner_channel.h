#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tuner/search/measurement.h"
#include "worker/device/posix.h"
#include "worker/device/runner_protocol.h"
#include "worker/device/sandbox.h"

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
  struct Options {
    std::vector<std::string> environment;  // As for ChildProcess.
    // For a user's own source.
    const Sandbox* sandbox;
    Sandbox::Use use;
    std::vector<int> files;  // They become its descriptors from runner::kFirstFile on.
  };

  // Throws Error if the program cannot be started.
  explicit RunnerChannel(Options options = {});

  bool usable() const;

  // Sends a request and returns the reply. Throws TrialFailure if the runner dies or passes the
  // deadline, Disturbed if it is killed or frozen from outside, and Stopped. After those, and after
  // any reply but `done`, the runner is gone.
  runner::Message call(runner::Kind kind, const std::string& payload, Instant deadline,
                       const std::stop_token& stop);
  // Sends a request whose reply is never read.
  void post(runner::Kind kind, const std::string& payload);

 private:
  runner::Message exchange(runner::Kind kind, const std::string& payload, Instant deadline,
                           const std::stop_token& stop);
  [[noreturn]] void report_death(const std::stop_token& stop);

  std::string last_words() const;

  FileDescriptor socket_;
  FileDescriptor errors_;  // The runner's standard error since the latest request.
  std::unique_ptr<ChildProcess> process_;
};

// An idle runner, for whoever asks first. Thread-safe.
class SpareRunner {
 public:
  explicit SpareRunner(std::unique_ptr<RunnerChannel> channel) : channel_(std::move(channel)) {}

  // Null from the second time on.
  std::unique_ptr<RunnerChannel> take() {
    const std::lock_guard lock(mutex_);
    return std::move(channel_);
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<RunnerChannel> channel_;
};

}  // namespace kerntune
