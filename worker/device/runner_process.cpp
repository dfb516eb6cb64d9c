#include "worker/device/runner_process.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "worker/device/host_limits.h"

namespace kerntune {
namespace {

using runner::Kind;

constexpr double kGibibyte = 1 << 30;

std::string runner_path() {
  const char* chosen = std::getenv("KERNTUNE_RUNNER");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "kerntune-runner";
}

std::vector<std::string> runner_environment(bool pinned) {
  // These two would give a kernel fewer threads than its target says.
  std::vector<std::string> changes{"OMP_THREAD_LIMIT", "OMP_DYNAMIC"};
  if (pinned && std::getenv("OMP_PROC_BIND") == nullptr) changes.emplace_back("OMP_PROC_BIND=true");
  return changes;
}

// Inputs are held once for each data set, and a race keeps a copy of the outputs.
int64_t memory_needed(const Kernel& kernel) {
  int64_t bytes = 0;
  for (int i = 0; i < kernel.argument_count(); ++i) bytes += 2 * kernel.tensors[i].bytes();
  return bytes;
}

Seconds overhead_for(int64_t bytes) { return Seconds(10 + 30 * bytes / kGibibyte); }

runner::Load load_request(const Kernel& kernel) {
  runner::Load load;
  for (TensorId id = 0; id < kernel.argument_count(); ++id) {
    const Tensor& tensor = kernel.tensors[id];
    load.arguments.push_back({tensor.role, tensor.type, tensor.bytes()});
    if (tensor.role == TensorRole::out) continue;
    for (const DataSet set : kDataSets) {
      load.arguments.back().data.push_back(make_test_data(kernel, id, set));
    }
  }
  return load;
}

}  // namespace

int64_t require_memory(const Kernel& kernel) {
  const int64_t needed = memory_needed(kernel);
  const int64_t available = available_memory();
  if (needed <= available) return available - needed;
  throw KernelError(fmt::format(
      "not enough memory to check kernel '{}': its test data needs {:.1f} GiB, twice the size of "
      "its arguments, and {:.1f} GiB is available. Use smaller sizes or a larger worker.",
      kernel.name, needed / kGibibyte, available / kGibibyte));
}

RunnerProcess::RunnerProcess(const Kernel& kernel, bool pinned, const std::stop_token& stop)
    : kernel_(kernel),
      spare_memory_(require_memory(kernel)),
      overhead_(overhead_for(memory_needed(kernel))) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot create a socket for the runner: " + error_text(errno));
  }
  socket_ = FileDescriptor(ends[0]);
  try {
    const FileDescriptor theirs(ends[1]);
    process_ = std::make_unique<ChildProcess>(ChildProcess::Options{
        {runner_path()}, runner_environment(pinned), {-1, -1, -1, theirs.get()}});
  } catch (const Error& error) {
    throw Error(fmt::format("{}. Install kerntune-runner beside kerntune, or set KERNTUNE_RUNNER.",
                            error.what()));
  }
  try {
    call(Kind::load, runner::pack(load_request(kernel)), Seconds(60), stop);
  } catch (const TrialFailure& failure) {
    throw Error(fmt::format("{} failed to start: {}", runner_path(), failure.what()));
  }
}

// An idle runner says nothing, so a readable socket means that it has ended.
bool RunnerProcess::usable() const { return process_ && !wait_readable(socket_.get(), now(), {}); }

runner::Checked RunnerProcess::check(const SharedLibrary& library, runner::Check request,
                                     const std::stop_token& stop) {
  request.program = open(library, request.limits.timeout, stop);
  const Seconds patience(2 * request.limits.timeout);
  return runner::unpack<runner::Checked>(
      call(Kind::check, runner::pack(std::move(request)), patience, stop));
}

runner::Timed RunnerProcess::time(const SharedLibrary& library, runner::Time request,
                                  const std::stop_token& stop) {
  request.program = open(library, request.limits.timeout, stop);
  const Seconds patience((request.runs + 1) * request.limits.timeout + request.seconds);
  return runner::unpack<runner::Timed>(call(Kind::time, runner::pack(request), patience, stop));
}

int RunnerProcess::open(const SharedLibrary& library, double timeout, const std::stop_token& stop) {
  if (const auto known = programs_.find(library); known != programs_.end()) return known->second;
  if (library->scratch_bytes < 0 || library->scratch_bytes > spare_memory_) {
    throw TrialFailure(Outcome::crash, fmt::format("its {:.1f} GiB of scratch do not fit in memory",
                                                   library->scratch_bytes / kGibibyte));
  }
  overhead_ = std::max(overhead_, overhead_for(memory_needed(kernel_) + library->scratch_bytes));
  call(Kind::open, runner::pack(runner::Open{library->bytes, library->scratch_bytes}),
       Seconds(timeout), stop);
  return programs_.emplace(library, programs_.size()).first->second;
}

std::string RunnerProcess::call(Kind kind, const std::string& payload, Seconds patience,
                                const std::stop_token& stop) {
  try {
    return exchange(kind, payload, patience, stop);
  } catch (...) {
    // Its candidate may still be running, or may have damaged it.
    process_.reset();
    throw;
  }
}

std::string RunnerProcess::exchange(Kind kind, const std::string& payload, Seconds patience,
                                    const std::stop_token& stop) {
  if (!runner::send_message(socket_.get(), kind, payload)) {
    throw Error(fmt::format("{} ended before it was given work", runner_path()));
  }
  // The runner enforces the limits itself. This is for a candidate that defeats its timer.
  if (!wait_readable(socket_.get(), now() + patience + overhead_, stop)) {
    throw TrialFailure(Outcome::timeout, "the runner stopped answering");
  }
  runner::Message reply;
  if (!runner::receive_message(socket_.get(), reply)) report_death(stop);
  if (reply.header.kind != Kind::done) report(reply);
  return std::move(reply.payload);
}

void RunnerProcess::report_death(const std::stop_token& stop) {
  // A runner that is somehow still alive ends when it sees this.
  socket_ = FileDescriptor();
  const int status = process_->wait();
  if (stop.stop_requested()) throw Stopped();
  if (!WIFSIGNALED(status)) {
    throw TrialFailure(Outcome::crash, fmt::format("exited with status {}", WEXITSTATUS(status)));
  }
  const int signal = WTERMSIG(status);
  const std::string name = fmt::format("signal {} ({})", signal, strsignal(signal));
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
    throw Error(fmt::format("the runner was ended from outside by {}{}", name,
                            signal == SIGKILL ? ", perhaps for lack of memory" : ""));
  }
  throw TrialFailure(Outcome::crash, "died of " + name);
}

void RunnerProcess::report(const runner::Message& reply) const {
  const int buffer = reply.header.buffer;
  const bool is_argument = buffer >= 0 && buffer < kernel_.argument_count();
  const std::string name = is_argument ? kernel_.tensors[buffer].name : "the scratch buffer";
  switch (reply.header.kind) {
    case Kind::machine_error: throw Error("the runner failed: " + reply.payload);
    case Kind::too_slow:
      throw TrialFailure(Outcome::too_slow, "several times slower than the best");
    case Kind::timeout: throw TrialFailure(Outcome::timeout, "one run passed the trial timeout");
    case Kind::stray_access:
      throw TrialFailure(Outcome::out_of_bounds, "touched memory outside " + name);
    case Kind::stray_write: throw TrialFailure(Outcome::out_of_bounds, "wrote outside " + name);
    case Kind::input_write:
      throw TrialFailure(Outcome::out_of_bounds, "wrote to the input " + name);
    default: throw TrialFailure(Outcome::crash, "garbled the runner's reply");
  }
}

}  // namespace kerntune
