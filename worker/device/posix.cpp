#include "worker/device/posix.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "worker/device/disturbance.h"

namespace kerntune {
namespace {

constexpr size_t kMaxCommandOutput = 16 << 10;
constexpr Seconds kFreezeCheckPeriod{0.25};
// No load delays a wake-up this much: the process was stopped, or its container or machine paused.
constexpr Seconds kLongestDelay{1};

std::string_view variable_name(std::string_view entry) { return entry.substr(0, entry.find('=')); }

std::vector<std::string> changed_environment(const std::vector<std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto same = [&](const auto& change) {
      return variable_name(change) == variable_name(*entry);
    };
    if (std::ranges::none_of(changes, same)) entries.emplace_back(*entry);
  }
  for (const std::string& change : changes) {
    if (change.find('=') != std::string::npos) entries.push_back(change);
  }
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

// waitpid() with a deadline. It is called when the child is about to end, so polling is cheap.
std::optional<int> wait_until(pid_t pid, int options, Instant deadline) {
  for (Seconds pause{50e-6};; pause = std::min(2 * pause, Seconds(0.005))) {
    int status = 0;
    if (waitpid(pid, &status, options | WNOHANG) != 0) return status;
    if (now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

void sleep_unless_stopped(Seconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string error_text(int code) { return std::generic_category().message(code); }

FileDescriptor::~FileDescriptor() {
  if (is_open()) close(descriptor_);
}

bool wait_readable(int descriptor, Instant deadline, const std::stop_token& stop) {
  // An event rather than a frequent check, which would disturb the kernel being timed.
  const FileDescriptor event(eventfd(0, EFD_CLOEXEC));
  if (!event.is_open()) throw Error("cannot create an event: " + error_text(errno));
  const std::stop_callback on_stop(stop, [&] { eventfd_write(event.get(), 1); });
  while (true) {
    const double left = std::clamp((deadline - now()).count(), 0.0, 3600.0);
    std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {event.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), static_cast<int>(std::ceil(left * 1e3)));
    if (stop.stop_requested()) throw Stopped();
    if (watched[0].revents != 0) return true;
    if (now() >= deadline) return false;
  }
}

ChildProcess::ChildProcess(const Options& options) : name_(options.command.at(0)) {
  const std::vector<std::string> environment = changed_environment(options.environment);
  const std::vector<char*> arguments = pointers_to(options.command);
  const std::vector<char*> variables = pointers_to(environment);

  // Copies above the child's own numbers, so that placing one cannot overwrite another.
  const int count = static_cast<int>(options.descriptors.size());
  std::vector<FileDescriptor> copies;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < count; ++target) {
    if (options.descriptors[target] < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      copies.emplace_back(fcntl(options.descriptors[target], F_DUPFD_CLOEXEC, count));
      posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int failure =
      posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error(fmt::format("cannot run '{}': {}", options.command[0], error_text(failure)));
  }
}

ChildProcess::~ChildProcess() {
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // It may have left its group.
  // One that outlasts this stays a zombie until this process ends.
  wait_until(pid_, 0, now() + kExitPatience);
}

bool ChildProcess::was_frozen() const {
  siginfo_t change{};
  return waitid(P_PID, pid_, &change, WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) == 0 &&
         change.si_pid != 0;
}

void ChildProcess::report_freeze() const {
  throw Disturbed(fmt::format("{} was frozen from outside", name_));
}

bool ChildProcess::wait_for_output(int descriptor, Instant deadline,
                                   const std::stop_token& stop) const {
  while (true) {
    const Instant start = now();
    const bool ready =
        wait_readable(descriptor, std::min(deadline, start + kFreezeCheckPeriod), stop);
    if (was_frozen()) report_freeze();
    if (now() > start + kFreezeCheckPeriod + kLongestDelay) {
      throw Disturbed("the worker was frozen from outside");
    }
    if (ready || now() >= deadline) return ready;
  }
}

std::optional<int> ChildProcess::wait(Instant deadline) {
  const std::optional<int> change = wait_until(pid_, WUNTRACED, deadline);
  if (!change) return std::nullopt;
  const int status = *change;
  if (WIFSTOPPED(status)) report_freeze();
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const bool from_outside =
      signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  kill(-pid_, SIGKILL);  // Whatever it left behind.
  pid_ = -1;
  if (!from_outside) return status;
  throw Disturbed(fmt::format("{} was ended from outside by signal {} ({}){}", name_, signal,
                              strsignal(signal),
                              signal == SIGKILL ? ", perhaps for lack of memory" : ""));
}

CommandResult run_command(std::vector<std::string> command, std::vector<std::string> environment,
                          Instant deadline, const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot create a pipe: " + error_text(errno));
  const FileDescriptor reader(ends[0]);
  FileDescriptor writer(ends[1]);
  ChildProcess child({std::move(command), std::move(environment), {-1, ends[1], ends[1]}});
  writer = FileDescriptor();

  CommandResult result;
  std::array<char, 4096> buffer;
  while (now() < deadline && child.wait_for_output(reader.get(), deadline, stop)) {
    const ssize_t count = read(reader.get(), buffer.data(), buffer.size());
    if (count == 0) {
      const std::optional<int> status = child.wait(deadline);
      result.timed_out = !status;
      result.succeeded = status == 0;
      return result;
    }
    if (count > 0 && result.output.size() < kMaxCommandOutput) {
      result.output.append(buffer.data(), count);
    }
  }
  result.timed_out = true;
  return result;
}

}  // namespace kerntune
