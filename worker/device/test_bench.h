#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/check/reference.h"
#include "worker/device/runner_process.h"

namespace kerntune {

// One kernel's expected results and its runner, which is replaced whenever a trial costs it.
// Calls throw TrialFailure, Error or Stopped, and the bench stays usable. Not thread-safe.
class TestBench {
 public:
  // `more_data` is checked besides the kernel's own sets.
  TestBench(Kernel kernel, const Arithmetic& arithmetic, std::vector<Inputs> more_data = {})
      : kernel_(std::move(kernel)), arithmetic_(arithmetic), more_data_(std::move(more_data)) {}
  TestBench(const TestBench&) = delete;
  TestBench& operator=(const TestBench&) = delete;

  const Kernel& kernel() const { return kernel_; }
  const Arithmetic& arithmetic() const { return arithmetic_; }
  const std::vector<Inputs>& more_data() const { return more_data_; }

  // Comes first in each batch, and the token applies to the calls that follow. It does the slow
  // set-up, if that is still to do. Throws KernelError if the expected results
  // take longer than `patience`.
  void prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop);
  // Leaves the other bench only its expected results. The next prepare() frees what the runner
  // holds for it, and keeps a GPU's runner, which is slow to start.
  void take_runner(TestBench& other) { set_runner(std::move(other.runner_)); }
  void set_runner(std::unique_ptr<RunnerProcess> runner);
  bool has_runner() const { return runner_ != nullptr; }

  // Those after kUsualDataSets.
  std::vector<DataSet> further_sets() const;

  // Runs the candidate once on a data set and checks what it wrote. Returns the run's seconds.
  double check(const SharedLibrary& library, DataSet set, runner::Limits limits);

  // Like check(), and keeps the outputs for compare(). It does nothing if they are kept already.
  void keep(const SharedLibrary& library, DataSet set, runner::Limits limits);
  // Like check(), but also compares the whole output with the kept one and lets the evaluator
  // settle the largest differences. Sets `kept_failure` if the kept output is wrong.
  void compare(const SharedLibrary& library, DataSet set, runner::Limits limits,
               std::optional<Measurement>& kept_failure);

  runner::Timed time(const SharedLibrary& library, const runner::Time& request);

 private:
  RunnerProcess& running();
  Reference& reference(DataSet set) { return *references_[static_cast<size_t>(set)]; }
  runner::Checked run(const SharedLibrary& library, DataSet set, runner::Limits limits,
                      runner::Comparison comparison);
  void judge(const runner::Checked& checked, DataSet set);

  Kernel kernel_;
  Arithmetic arithmetic_;
  std::vector<Inputs> more_data_;
  RunnerSetup setup_;
  std::stop_token stop_;
  Instant evaluate_until_ = Instant::max();
  // Both by DataSet.
  std::vector<Inputs> sets_;
  std::vector<std::unique_ptr<Reference>> references_;
  std::unique_ptr<RunnerProcess> runner_;
  bool loaded_ = false;  // Whether the runner holds this kernel.
  // Whose outputs the runner holds a copy of, and on which data.
  std::pair<SharedLibrary, DataSet> kept_;
};

}  // namespace kerntune
