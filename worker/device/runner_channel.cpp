#include "worker/device/runner_channel.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "tuner/base/text.h"
#include "worker/device/disturbance.h"

namespace kerntune {
namespace {

using runner::Kind;

constexpr off_t kMostErrorBytes = 4096;
constexpr size_t kLongestLastWords = 300;

// A file in memory that cannot grow, so that no candidate can fill the machine with its output.
FileDescriptor error_file() {
  FileDescriptor file(memfd_create("errors", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool is_ready = ftruncate(file.get(), kMostErrorBytes) == 0 &&
                        fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW) == 0;
  return is_ready ? std::move(file) : FileDescriptor();
}

}  // namespace

std::string runner_path() {
  const char* chosen = std::getenv("KERNTUNE_RUNNER");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "kerntune-runner";
}

RunnerChannel::RunnerChannel(Options options) : errors_(error_file()) {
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
    ChildProcess::Options child{
        {runner_path()}, std::move(options.environment), {-1, -1, errors_.get(), theirs.get()}};
    child.descriptors.insert(child.descriptors.end(), options.files.begin(), options.files.end());
    if (options.sandbox != nullptr) options.sandbox->enclose(child, options.use);
    process_ = std::make_unique<ChildProcess>(child);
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

void RunnerChannel::post(Kind kind, const std::string& payload) {
  lseek(errors_.get(), 0, SEEK_SET);
  if (!runner::send_message(socket_.get(), kind, payload)) {
    throw Disturbed(fmt::format("{} ended or froze before it was given work", runner_path()));
  }
}

runner::Message RunnerChannel::exchange(Kind kind, const std::string& payload, Instant deadline,
                                        const std::stop_token& stop) {
  post(kind, payload);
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
  const std::optional<int> ended = process_->wait(now() + ChildProcess::kExitPatience);
  if (stop.stop_requested()) throw Stopped();
  if (!ended) throw TrialFailure(Outcome::crash, "closed the runner's socket, and did not end");
  const int status = *ended;
  const std::string death =
      WIFSIGNALED(status)
          ? fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
          : fmt::format("exited with status {}", WEXITSTATUS(status));
  const std::string words = last_words();
  throw TrialFailure(Outcome::crash, words.empty() ? death : death + ": " + words);
}

// Such as OpenMP's "Thread creation failed", on one line.
std::string RunnerChannel::last_words() const {
  std::string text(std::max<off_t>(lseek(errors_.get(), 0, SEEK_CUR), 0), ' ');
  if (pread(errors_.get(), text.data(), text.size(), 0) < 0) return "";
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return std::string(trimmed(text).substr(0, kLongestLastWords));
}

}  // namespace kerntune
