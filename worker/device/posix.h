// Small wrappers around file descriptors and child processes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace kerntune {

using Seconds = std::chrono::duration<double>;
// In floating point, so that no timeout, however long, overflows.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

inline Instant now() { return std::chrono::steady_clock::now(); }

// Unwinds work whose stop token was triggered.
class Stopped : public std::exception {};

void sleep_unless_stopped(Seconds duration, const std::stop_token& stop);

std::string host_name();

// The text of an errno value.
std::string error_text(int code);

class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

// Sleeps until there is something to read, or the end of the file. Returns false at the deadline.
// Throws Stopped.
bool wait_readable(int descriptor, Instant deadline, const std::stop_token& stop);

// A child in a process group of its own, so that a terminal's Ctrl-C does not reach it. The
// destructor kills that group.
class ChildProcess {
 public:
  // How long a process may take to go. One that is stuck in a driver survives even SIGKILL.
  static constexpr Seconds kExitPatience{10};

  struct Options {
    std::vector<std::string> command;      // Found through PATH.
    std::vector<std::string> environment;  // "NAME=value" sets, and "NAME" removes.
    // The parent's descriptors that become the child's 0, 1, 2...; -1 for /dev/null.
    std::vector<int> descriptors{};
  };

  // Throws Error if the command cannot be started.
  explicit ChildProcess(const Options& options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Whether it has ever been stopped by a signal.
  bool was_frozen() const;
  // As wait_readable(), but throws Disturbed soon after the child or this process is frozen.
  bool wait_for_output(int descriptor, Instant deadline, const std::stop_token& stop) const;
  // Waits for the child to end, and returns its status as waitpid() does, or none at the deadline.
  // Throws Disturbed if it is frozen, or was ended by a signal that only others send. Call it once.
  std::optional<int> wait(Instant deadline);

 private:
  [[noreturn]] void report_freeze() const;

  std::string name_;
  pid_t pid_ = -1;
};

struct CommandResult {
  bool timed_out = false;
  bool succeeded = false;
  std::string output;  // The start of its standard output and error.
};

// Throws Error if the command cannot be started, Disturbed and Stopped.
CommandResult run_command(std::vector<std::string> command, std::vector<std::string> environment,
                          Instant deadline, const std::stop_token& stop);

}  // namespace kerntune
