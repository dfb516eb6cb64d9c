#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/check/reference.h"
#include "worker/device/bench.h"

namespace kerntune {

// Checks candidates against a formula. The evaluator gives samples of each output, and settles the
// largest differences between two candidates.
class TestBench final : public Bench {
 public:
  // `more_data` is checked besides the kernel's own sets.
  TestBench(Kernel kernel, const Arithmetic& arithmetic, std::vector<Inputs> more_data = {},
            runner::Signature signature = {})
      : Bench(std::move(kernel), std::move(signature)),
        arithmetic_(arithmetic),
        more_data_(std::move(more_data)) {}

  void prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) override;
  std::vector<DataSet> further_sets() const override;
  bool checks_all() const override { return false; }
  double check(const SharedLibrary& library, DataSet set, runner::Limits limits) override;
  void compare(const SharedLibrary& library, DataSet set, runner::Limits limits,
               std::optional<Measurement>& kept_failure) override;

 private:
  std::vector<runner::Argument> arguments_to_load() override;
  void check_and_keep(const SharedLibrary& library, DataSet set, runner::Limits limits) override;

  Reference& reference(DataSet set) { return *references_[static_cast<size_t>(set)]; }
  runner::Checked run(const SharedLibrary& library, DataSet set, runner::Limits limits,
                      runner::Comparison comparison);
  void judge(const runner::Checked& checked, DataSet set);

  Arithmetic arithmetic_;
  std::vector<Inputs> more_data_;
  Instant evaluate_until_ = Instant::max();
  // Both by DataSet.
  std::vector<Inputs> sets_;
  std::vector<std::unique_ptr<Reference>> references_;
};

}  // namespace kerntune
