#include "worker/device/station.h"

#include "tuner/tunable/source.h"
#include "worker/device/answer_bench.h"
#include "worker/device/arithmetic.h"
#include "worker/device/test_bench.h"

namespace kerntune {
namespace {

// A runner holds the buffers, what it reads back of them, and a copy to compare with.
constexpr int kCopiesOfData = 3;

Arithmetic arithmetic_for(const Tunable& kernel, Target target) {
  // The flags that make division exact are not among the user's own.
  if (kernel->source() != nullptr) target.flags.clear();
  return arithmetic_of(kernel->formula(), target);
}

}  // namespace

Station::Station(Tunable kernel, const Target& target, const DeviceChoice& choice,
                 const LocalDevice& device, const SourceAccess& access,
                 std::vector<Inputs> more_data, LibraryCache& shared)
    : kernel_(std::move(kernel)),
      arithmetic_(arithmetic_for(kernel_, target)),
      more_data_(std::move(more_data)),
      choice_(choice),
      shared_(shared) {
  const SourceKernel* source = kernel_->source();
  if (source == nullptr) {
    bench_ = std::make_unique<TestBench>(kernel_->formula(), arithmetic_, more_data_);
    return;
  }
  if (!access.confinement)
    throw KernelError("this worker takes no source; start it with --allow-source");
  sandbox_ = std::make_shared<Sandbox>(*access.confinement, device.compiler_path,
                                       kCopiesOfData * buffer_bytes(kernel_->formula()));
  const runner::Signature& signature =
      own_.emplace(*source, target, sandbox_->folder()).signature();
  own_libraries_.emplace(*own_, *sandbox_);
  if (source->formula) {
    bench_ = std::make_unique<TestBench>(*source->formula, arithmetic_, more_data_, signature);
    return;
  }
  const auto open = [&access](const Data& data, const SourceArgument& argument, Instant deadline,
                              const std::stop_token& stop) {
    return access.files->open(data, argument, access.fetch, deadline, stop);
  };
  const auto build_one = [this, source, target](const Configuration& configuration, Seconds timeout,
                                                const std::stop_token& stop) -> Built {
    try {
      return build(target, program_of(*source, configuration, target), timeout, Instant::max(),
                   stop);
    } catch (const InputError& error) {
      return Measurement{.outcome = Outcome::compile_error, .message = error.what()};
    }
  };
  bench_ = std::make_unique<AnswerBench>(kernel_, signature, open, build_one);
}

bool Station::serves(const Tunable& kernel, const Target& target,
                     const std::vector<Inputs>& more_data) const {
  return kernel_ == kernel && arithmetic_ == arithmetic_for(kernel, target) &&
         more_data_ == more_data;
}

RunnerSetup Station::completed(RunnerSetup setup, const Target& target) const {
  if (!sandbox_) return setup;
  sandbox_->touch();
  setup.sandbox = sandbox_;
  setup.threads = target.is_gpu() ? 0 : target.threads;
  return setup;
}

Built Station::build(const Target& target, const Program& program, Seconds timeout,
                     Instant deadline, const std::stop_token& stop) {
  DeviceChoice choice = choice_;
  if (target.is_gpu()) choice.flags = target.flags;
  return (own_libraries_ ? *own_libraries_ : shared_)
      .build(kernel_->formula(), target, choice, program, timeout, deadline, stop);
}

void Station::rest() {
  if (own_libraries_) own_libraries_->clear();
}

}  // namespace kerntune
