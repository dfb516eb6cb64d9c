#include "worker/device/runner_channel.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "worker/device/disturbance.h"

namespace kerntune {

using runner::Kind;

std::string runner_path() {
  const char* chosen = std::getenv("KERNTUNE_RUNNER");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "kerntune-runner";
}

RunnerChannel::RunnerChannel(std::vector<std::string> environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot create a socket for the runner: " + error_text(errno));
  }
  socket_ = FileDescriptor(ends[0]);
  // For a runner that is frozen in the middle of a long message.
  const timeval longest_pause{.tv_sec = 10};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &longest_pause, sizeof longest_pause);
  }
  try {
    const FileDescriptor theirs(ends[1]);
    process_ = std::make_unique<ChildProcess>(
        ChildProcess::Options{{runner_path()}, std::move(environment), {-1, -1, -1, theirs.get()}});
  } catch (const Error& error) {
    throw Error(fmt::format("{}. Install kerntune-runner beside kerntune, or set KERNTUNE_RUNNER.",
                            error.what()));
  }
}

// An idle runner says nothing, so a readable socket means that it has ended.
bool RunnerChannel::usable() const {
  return process_ && !process_->was_frozen() && !wait_readable(socket_.get(), now(), {});
}

runner::Message RunnerChannel::call(Kind kind, const std::string& payload, Instant deadline,
                                    const std::stop_token& stop) {
  try {
    runner::Message reply = exchange(kind, payload, deadline, stop);
    if (reply.header.kind != Kind::done) process_.reset();
    return reply;
  } catch (...) {
    // Its candidate may still be running, or may have damaged it.
    process_.reset();
    throw;
  }
}

runner::Message RunnerChannel::exchange(Kind kind, const std::string& payload, Instant deadline,
                                        const std::stop_token& stop) {
  if (!runner::send_message(socket_.get(), kind, payload)) {
    throw Disturbed(fmt::format("{} ended or froze before it was given work", runner_path()));
  }
  if (!process_->wait_for_output(socket_.get(), deadline, stop)) {
    throw TrialFailure(Outcome::timeout, "the runner stopped answering");
  }
  runner::Message reply;
  if (!runner::receive_message(socket_.get(), reply)) report_death(stop);
  return reply;
}

void RunnerChannel::report_death(const std::stop_token& stop) {
  // A runner that is somehow still alive ends when it sees this.
  socket_ = FileDescriptor();
  const int status = process_->wait();
  if (stop.stop_requested()) throw Stopped();
  if (!WIFSIGNALED(status)) {
    throw TrialFailure(Outcome::crash, fmt::format("exited with status {}", WEXITSTATUS(status)));
  }
  const int signal = WTERMSIG(status);
  throw TrialFailure(Outcome::crash,
                     fmt::format("died of signal {} ({})", signal, strsignal(signal)));
}

}  // namespace kerntune
