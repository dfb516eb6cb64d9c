#include "worker/device/test_bench.h"

#include <fmt/format.h>

#include <future>

namespace kerntune {
namespace {

using runner::Comparison;

constexpr size_t kLibrariesPerRunner = 200;

}  // namespace

void TestBench::take_runner(TestBench& other) {
  runner_ = std::move(other.runner_);
  loaded_ = false;
}

void TestBench::prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) {
  setup_ = setup;
  stop_ = stop;
  if (runner_ && (!runner_->usable() || runner_->setup() != setup)) runner_.reset();
  if (!runner_ || runner_->library_count() > kLibrariesPerRunner) loaded_ = false;
  if (!loaded_) {
    if (runner_ && !runner_->unload(stop)) runner_.reset();
    require_memory(kernel_, setup.device);
  }
  evaluate_until_ = now() + patience;
  const auto checkpoint = [this, patience] {
    if (stop_.stop_requested()) throw Stopped();
    if (now() < evaluate_until_) return;
    throw KernelError(fmt::format(
        "the expected results of kernel '{}' took over {:g} s to work out. Use smaller sizes or a "
        "longer --trial-timeout.",
        kernel_.name, patience.count()));
  };
  std::vector<std::future<void>> evaluations;
  for (const DataSet set : kDataSets) {
    std::unique_ptr<Reference>& slot = references_[static_cast<size_t>(set)];
    if (slot) continue;
    evaluations.push_back(std::async(std::launch::async, [this, &slot, set, checkpoint] {
      slot = std::make_unique<Reference>(kernel_, set, checkpoint, arithmetic_);
    }));
  }
  running();
  for (std::future<void>& evaluation : evaluations) evaluation.get();
  evaluate_until_ = Instant::max();
}

RunnerProcess& TestBench::running() {
  if (!runner_ || !runner_->usable()) {
    runner_.reset();
    runner_ = std::make_unique<RunnerProcess>(setup_);
    loaded_ = false;
  }
  if (!loaded_) {
    kept_ = {};
    runner_->load(kernel_, stop_);
    loaded_ = true;
  }
  return *runner_;
}

runner::Checked TestBench::run(const SharedLibrary& library, DataSet set, runner::Limits limits,
                               Comparison comparison) {
  return running().check(library, {0, limits, set, comparison, reference(set).samples()}, stop_);
}

void TestBench::judge(const runner::Checked& checked, DataSet set) {
  for (TensorId id = 0; id < std::ssize(checked.findings); ++id) {
    const Tensor& tensor = kernel_.tensors[id];
    const runner::Findings& findings = checked.findings[id];
    if (findings.unwritten >= 0) {
      throw TrialFailure(Outcome::incomplete,
                         element_name(tensor, findings.unwritten) + " was never written");
    }
    if (auto mismatch = reference(set).find_mismatch(id, findings.observed)) {
      throw TrialFailure(Outcome::wrong_result, std::move(*mismatch));
    }
    if (findings.unstable >= 0) {
      throw TrialFailure(Outcome::wrong_result, element_name(tensor, findings.unstable) +
                                                    " depends on uninitialised memory");
    }
  }
}

double TestBench::check(const SharedLibrary& library, DataSet set, runner::Limits limits) {
  const runner::Checked checked = run(library, set, limits, Comparison::none);
  judge(checked, set);
  return checked.seconds;
}

void TestBench::keep(const SharedLibrary& library, DataSet set, runner::Limits limits) {
  running();
  if (kept_ == std::pair(library, set)) return;
  kept_ = {};
  judge(run(library, set, limits, Comparison::keep), set);
  kept_ = {library, set};
}

void TestBench::compare(const SharedLibrary& library, DataSet set, runner::Limits limits,
                        std::optional<Measurement>& kept_failure) {
  const runner::Checked checked = run(library, set, limits, Comparison::compare);
  for (TensorId id = 0; id < std::ssize(checked.findings); ++id) {
    if (auto mismatch = reference(set).find_mismatch(id, checked.findings[id].kept)) {
      kept_failure = {.outcome = Outcome::wrong_result, .message = std::move(*mismatch)};
    }
  }
  judge(checked, set);
}

runner::Timed TestBench::time(const SharedLibrary& library, const runner::Time& request) {
  return running().time(library, request, stop_);
}

}  // namespace kerntune
