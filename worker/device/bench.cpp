#include "worker/device/bench.h"

namespace kerntune {
namespace {

constexpr size_t kLibrariesPerRunner = 200;

}  // namespace

void Bench::set_runner(std::unique_ptr<RunnerProcess> runner) {
  runner_ = std::move(runner);
  loaded_ = false;
}

void Bench::adopt(const RunnerSetup& setup, const std::stop_token& stop) {
  setup_ = setup;
  stop_ = stop;
  if (runner_ && (!runner_->usable() || runner_->setup() != setup)) runner_.reset();
  if (!runner_ || runner_->library_count() > kLibrariesPerRunner) loaded_ = false;
  if (loaded_) return;
  if (runner_ && !runner_->unload(stop)) runner_.reset();
  require_memory(kernel_, setup.device);
}

RunnerProcess& Bench::running() {
  if (!runner_ || !runner_->usable()) {
    runner_.reset();
    runner_ = std::make_unique<RunnerProcess>(setup_);
    loaded_ = false;
  }
  if (!loaded_) {
    kept_ = {};
    runner_->load(kernel_, {.arguments = arguments_to_load(), .signature = signature_}, stop_);
    loaded_ = true;
  }
  return *runner_;
}

void Bench::keep(const SharedLibrary& library, DataSet set, runner::Limits limits) {
  running();
  if (kept_ == std::pair(library, set)) return;
  kept_ = {};
  check_and_keep(library, set, limits);
  kept_ = {library, set};
}

runner::Timed Bench::time(const SharedLibrary& library, const runner::Time& request) {
  return running().time(library, request, stop_);
}

}  // namespace kerntune
