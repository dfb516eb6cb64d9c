#include "worker/device/test_bench.h"

#include <fmt/format.h>

#include <future>

#include "worker/check/test_plan.h"

namespace kerntune {
namespace {

using runner::Comparison;

constexpr size_t kLibrariesPerRunner = 200;

}  // namespace

void TestBench::set_runner(std::unique_ptr<RunnerProcess> runner) {
  runner_ = std::move(runner);
  loaded_ = false;
}

std::vector<DataSet> TestBench::further_sets() const {
  std::vector<DataSet> sets;
  for (size_t i = kUsualDataSets.size(); i < sets_.size(); ++i)
    sets.push_back(static_cast<DataSet>(i));
  return sets;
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
  if (sets_.empty()) {
    sets_ = plan_tests(kernel_, checkpoint).sets;
    sets_.insert(sets_.end(), more_data_.begin(), more_data_.end());
    references_.resize(sets_.size());
  }
  std::vector<std::future<void>> evaluations;
  for (size_t set = 0; set < sets_.size(); ++set) {
    if (references_[set]) continue;
    evaluations.push_back(std::async(std::launch::async, [this, set, checkpoint] {
      auto reference = std::make_unique<Reference>(kernel_, static_cast<DataSet>(set), sets_[set],
                                                   checkpoint, arithmetic_);
      reference->sample();
      references_[set] = std::move(reference);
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
    runner_->load(kernel_, sets_, stop_);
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
