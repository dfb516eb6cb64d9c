#include "worker/device/runner_process.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "worker/device/c_compiler.h"
#include "worker/device/host_limits.h"

namespace kerntune {
namespace {

using runner::Kind;

constexpr double kGibibyte = 1 << 30;
// A runner for CUDA or OpenCL also compiles: its own functions, and on the host the candidates.
constexpr Seconds kCompileAllowance{30};
constexpr double kLongestRunSeconds = 1e7;

RunnerChannel::Options options_for(const RunnerSetup& setup) {
  // These two would give a kernel fewer threads than its target says.
  std::vector<std::string> changes{"OMP_THREAD_LIMIT", "OMP_DYNAMIC"};
  if (setup.pinned && std::getenv("OMP_PROC_BIND") == nullptr)
    changes.emplace_back("OMP_PROC_BIND=true");
  if (setup.threads > 0) changes.push_back(fmt::format("OMP_NUM_THREADS={}", setup.threads));
  const bool is_gpu = traits_of(setup.device.kind).is_gpu;
  return {changes, setup.sandbox.get(), is_gpu ? Sandbox::Use::driving : Sandbox::Use::calling,
          setup.files};
}

[[noreturn]] void report_garbling() {
  throw TrialFailure(Outcome::crash, "garbled the runner's reply");
}

// A user's own source shares the runner's memory, and so can send anything.
template <typename Reply>
Reply reply_in(const std::string& payload) try {
  Reply reply = runner::unpack<Reply>(payload);
  if (!(reply.seconds >= 0 && reply.seconds < kLongestRunSeconds)) report_garbling();
  return reply;
} catch (const Error&) {
  report_garbling();
}

bool fits(const Observed& observed, const Tensor& tensor) {
  const int64_t elements = tensor.role == TensorRole::in ? 0 : tensor.elements();
  return observed.elements.size() == observed.offsets.size() * bytes_of(tensor.type) &&
         std::ranges::all_of(observed.offsets,
                             [&](int64_t at) { return at >= 0 && at < elements; });
}

// Inputs are held twice, and a race keeps a copy of the outputs.
int64_t memory_needed(const Kernel& kernel) {
  int64_t bytes = 0;
  for (int i = 0; i < kernel.argument_count(); ++i) bytes += 2 * kernel.tensors[i].bytes();
  return bytes;
}

// A runner for CUDA or OpenCL also fetches the outputs, and keeps a copy of them.
int64_t host_memory_needed(const Kernel& kernel, const DeviceChoice& device) {
  int64_t bytes = device.on_host() ? memory_needed(kernel) : 0;
  for (int i = 0; i < kernel.argument_count() && device.kind != DeviceKind::cpu; ++i) {
    const Tensor& tensor = kernel.tensors[i];
    if (tensor.role != TensorRole::in) bytes += (device.on_host() ? 1 : 2) * tensor.bytes();
  }
  return bytes;
}

Seconds overhead_for(int64_t bytes, const DeviceChoice& device) {
  return Seconds(10 + 30 * bytes / kGibibyte) +
         (device.kind == DeviceKind::cpu ? Seconds(0) : kCompileAllowance);
}

}  // namespace

int64_t buffer_bytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const Tensor& tensor : std::span(kernel.tensors).first(kernel.argument_count())) {
    bytes += (tensor.role == TensorRole::in ? 2 : 1) * tensor.bytes();
  }
  return bytes;
}

int64_t require_memory(const Kernel& kernel, const DeviceChoice& device) {
  const int64_t needed = host_memory_needed(kernel, device);
  const int64_t available = available_memory();
  if (needed <= available) return available - needed;
  throw KernelError(
      fmt::format("not enough memory to check kernel '{}': its test data needs {:.1f} GiB, and "
                  "{:.1f} GiB is available. Use smaller sizes or a larger worker.",
                  kernel.name, needed / kGibibyte, available / kGibibyte));
}

RunnerProcess::RunnerProcess(RunnerSetup setup, std::unique_ptr<RunnerChannel> started)
    : setup_(std::move(setup)),
      channel_(started ? std::move(started) : std::make_unique<RunnerChannel>(options_for(setup_))),
      overhead_(overhead_for(0, setup_.device)) {}

void RunnerProcess::load(const Kernel& kernel, runner::Load request, const std::stop_token& stop) {
  kernel_ = &kernel;
  request.device = setup_.device;
  spare_memory_ = require_memory(kernel, setup_.device);
  overhead_ = overhead_for(memory_needed(kernel), setup_.device);
  try {
    const runner::Message reply = channel_->call(Kind::load, runner::pack(std::move(request)),
                                                 now() + Seconds(60) + overhead_, stop);
    if (reply.header.kind != Kind::done) report(reply);
  } catch (const TrialFailure& failure) {
    throw Error(fmt::format("{} failed to start: {}", runner_path(), failure.what()));
  }
}

bool RunnerProcess::unload(const std::stop_token& stop) {
  if (setup_.device.kind == DeviceKind::cpu || setup_.sandbox || !usable()) return false;
  programs_.clear();
  try {
    return channel_->call(Kind::unload, "", now() + overhead_, stop).header.kind == Kind::done;
  } catch (const TrialFailure&) {
    return false;
  }
}

runner::Checked RunnerProcess::check(const SharedLibrary& library, runner::Check request,
                                     const std::stop_token& stop) {
  request.program = open(library, request.limits.timeout, stop);
  const Seconds patience(2 * request.limits.timeout);
  auto checked = reply_in<runner::Checked>(
      call(Kind::check, runner::pack(std::move(request)), patience, stop));
  if (std::ssize(checked.findings) != kernel_->argument_count()) report_garbling();
  for (size_t i = 0; i < checked.findings.size(); ++i) {
    const runner::Findings& findings = checked.findings[i];
    if (!fits(findings.observed, kernel_->tensors[i]) ||
        !fits(findings.kept, kernel_->tensors[i])) {
      report_garbling();
    }
  }
  return checked;
}

runner::Examined RunnerProcess::examine(const SharedLibrary& library, runner::Examine request,
                                        const std::stop_token& stop) {
  request.program = open(library, request.limits.timeout, stop);
  auto examined = reply_in<runner::Examined>(
      call(Kind::examine, runner::pack(request), Seconds(request.limits.timeout), stop));
  if (examined.buffer >= kernel_->argument_count()) report_garbling();
  return examined;
}

runner::Timed RunnerProcess::time(const SharedLibrary& library, runner::Time request,
                                  const std::stop_token& stop) {
  request.program = open(library, request.limits.timeout, stop);
  const Seconds patience((request.runs + 1) * request.limits.timeout + request.seconds);
  return reply_in<runner::Timed>(call(Kind::time, runner::pack(request), patience, stop));
}

int RunnerProcess::open(const SharedLibrary& library, double timeout, const std::stop_token& stop) {
  timeout_ = timeout;
  if (const auto known = programs_.find(library); known != programs_.end()) return known->second;
  const int64_t bytes = library->program.scratch_bytes + library->program.prepared_bytes;
  if (bytes < 0 || (setup_.device.on_host() && bytes > spare_memory_)) {
    throw TrialFailure(Outcome::crash, fmt::format("its {:.1f} GiB of scratch do not fit in memory",
                                                   bytes / kGibibyte));
  }
  overhead_ = std::max(overhead_, overhead_for(memory_needed(*kernel_) + bytes, setup_.device));
  call(Kind::open, runner::pack(runner::Open(*library)), Seconds(timeout), stop);
  return programs_.emplace(library, programs_.size()).first->second;
}

std::string RunnerProcess::call(Kind kind, const std::string& payload, Seconds patience,
                                const std::stop_token& stop) {
  // The runner enforces the limits itself. This deadline is for a candidate that defeats its timer.
  runner::Message reply;
  try {
    reply = channel_->call(kind, payload, now() + patience + overhead_, stop);
  } catch (const TrialFailure& failure) {
    if (failure.measurement().outcome != Outcome::timeout) throw;
    report_timeout("the runner stopped answering, well past");
  }
  const Kind answer = reply.header.kind;
  if (setup_.sandbox && (answer == Kind::machine_error || answer == Kind::out_of_memory)) {
    reply.header.kind = Kind::crash;
  }
  if (answer != Kind::done) report(reply);
  return std::move(reply.payload);
}

void RunnerProcess::report_timeout(std::string_view what) const {
  throw TrialFailure(
      Outcome::timeout,
      fmt::format("{} the trial timeout of {:g} s; --trial-timeout sets it", what, timeout_));
}

void RunnerProcess::report(const runner::Message& reply) const {
  const int buffer = reply.header.buffer;
  const bool is_argument = buffer >= 0 && buffer < kernel_->argument_count();
  const std::string name = is_argument ? kernel_->tensors[buffer].name : "the scratch buffer";
  switch (reply.header.kind) {
    case Kind::machine_error: throw Error("the runner failed: " + reply.payload);
    case Kind::out_of_memory:
      throw KernelError(fmt::format(
          "not enough memory on the device for kernel '{}' ({}). Its test data needs up to {:.0f} "
          "MiB. Use smaller sizes, or free the device.",
          kernel_->name, reply.payload, memory_needed(*kernel_) / (kGibibyte / 1024)));
    case Kind::compile_error:
      throw TrialFailure(Outcome::compile_error, reply.payload.substr(0, kMaxDiagnostics));
    case Kind::crash: throw TrialFailure(Outcome::crash, reply.payload);
    case Kind::bad_address: throw TrialFailure(Outcome::out_of_bounds, reply.payload);
    case Kind::too_slow:
      throw TrialFailure(Outcome::too_slow, "several times slower than the best");
    case Kind::timeout:
      if (reply.payload.empty()) report_timeout("one run passed");
      throw TrialFailure(Outcome::timeout, reply.payload);
    case Kind::stray_access:
      throw TrialFailure(Outcome::out_of_bounds, "touched memory outside " + name);
    case Kind::stray_write: throw TrialFailure(Outcome::out_of_bounds, "wrote outside " + name);
    case Kind::input_write:
      throw TrialFailure(Outcome::out_of_bounds, "wrote to the input " + name);
    default: report_garbling();
  }
}

}  // namespace kerntune
