#include "worker/device/test_bench.h"

#include <fmt/format.h>

#include <future>

#include "worker/check/test_plan.h"

namespace kerntune {

using runner::Comparison;

std::vector<DataSet> TestBench::further_sets() const {
  std::vector<DataSet> sets;
  for (size_t i = kUsualDataSets.size(); i < sets_.size(); ++i)
    sets.push_back(static_cast<DataSet>(i));
  return sets;
}

void TestBench::prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) {
  adopt(setup, stop);
  evaluate_until_ = now() + patience;
  const auto checkpoint = [this, patience] {
    if (this->stop().stop_requested()) throw Stopped();
    if (now() < evaluate_until_) return;
    throw KernelError(fmt::format(
        "the expected results of kernel '{}' took over {:g} s to work out. Use smaller sizes or a "
        "longer --trial-timeout.",
        kernel().name, patience.count()));
  };
  if (sets_.empty()) {
    sets_ = plan_tests(kernel(), checkpoint).sets;
    sets_.insert(sets_.end(), more_data_.begin(), more_data_.end());
    references_.resize(sets_.size());
  }
  std::vector<std::future<void>> evaluations;
  for (size_t set = 0; set < sets_.size(); ++set) {
    if (references_[set]) continue;
    evaluations.push_back(std::async(std::launch::async, [this, set, checkpoint] {
      auto reference = std::make_unique<Reference>(kernel(), static_cast<DataSet>(set), sets_[set],
                                                   checkpoint, arithmetic_);
      reference->sample();
      references_[set] = std::move(reference);
    }));
  }
  running();
  for (std::future<void>& evaluation : evaluations) evaluation.get();
  evaluate_until_ = Instant::max();
}

std::vector<runner::Argument> TestBench::arguments_to_load() {
  std::vector<runner::Argument> arguments;
  for (TensorId id = 0; id < kernel().argument_count(); ++id) {
    const Tensor& tensor = kernel().tensors[id];
    arguments.push_back({tensor.role, tensor.type, tensor.bytes(), {}, tensor.is_constant});
    if (tensor.role == TensorRole::out) continue;
    std::vector<TestData>& data = arguments.back().data;
    for (const Inputs& inputs : sets_) {
      const bool repeats = data.size() >= kUsualDataSets.size() &&
                           inputs[id] == data[static_cast<size_t>(DataSet::random)];
      data.push_back(repeats ? TestData{} : inputs[id]);
    }
  }
  return arguments;
}

runner::Checked TestBench::run(const SharedLibrary& library, DataSet set, runner::Limits limits,
                               Comparison comparison) {
  return running().check(library, {0, limits, set, comparison, reference(set).samples()}, stop());
}

void TestBench::judge(const runner::Checked& checked, DataSet set) {
  for (TensorId id = 0; id < std::ssize(checked.findings); ++id) {
    const Tensor& tensor = kernel().tensors[id];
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

void TestBench::check_and_keep(const SharedLibrary& library, DataSet set, runner::Limits limits) {
  judge(run(library, set, limits, Comparison::keep), set);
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

}  // namespace kerntune
