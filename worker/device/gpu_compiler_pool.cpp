#include "worker/device/gpu_compiler_pool.h"

namespace kerntune {

GpuCompilerPool::Compiler GpuCompilerPool::take(const DeviceChoice& device) {
  std::unique_lock lock(mutex_);
  while (!idle_.empty()) {
    Compiler compiler = std::move(idle_.back());
    idle_.pop_back();
    if (compiler.device == device && compiler.channel->usable()) return compiler;
  }
  lock.unlock();
  return {device, std::make_unique<RunnerChannel>(
                      RunnerChannel::Options{.sandbox = sandbox_, .use = Sandbox::Use::driving})};
}

Compiled GpuCompilerPool::compile(const DeviceChoice& device, const std::string& source,
                                  const OwnCode& own, Instant deadline,
                                  const std::stop_token& stop) {
  using Status = Compiled::Status;
  Compiler compiler = take(device);
  runner::Message reply;
  try {
    reply = compiler.channel->call(
        runner::Kind::compile, runner::pack(runner::Compile{device, source, own}), deadline, stop);
  } catch (const TrialFailure& failure) {
    if (failure.measurement().outcome == Outcome::timeout) {
      return {Status::timed_out, "", "the compiler took too long"};
    }
    return {Status::failed, "", "the compiler " + failure.measurement().message};
  }
  if (reply.header.kind != runner::Kind::done) throw Error("the compiler failed: " + reply.payload);
  auto binary = runner::unpack<GpuBinary>(reply.payload);

  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(compiler));
  if (binary.code.empty()) return {Status::failed, "", binary.log.substr(0, kMaxDiagnostics)};
  return {.library = std::move(binary.code),
          .spill_bytes = binary.spill_bytes,
          .function = std::move(binary.function)};
}

void GpuCompilerPool::clear() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

}  // namespace kerntune
