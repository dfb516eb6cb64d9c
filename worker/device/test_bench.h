#pragma once

#include <array>
#include <memory>
#include <optional>

#include "worker/check/reference.h"
#include "worker/device/runner_process.h"

namespace kerntune {

// One kernel's expected results and its runner, which is replaced whenever a trial costs it.
// Calls throw TrialFailure, Error or Stopped, and the bench stays usable. Not thread-safe.
class TestBench {
 public:
  explicit TestBench(Kernel kernel) : kernel_(std::move(kernel)) {}
  TestBench(const TestBench&) = delete;
  TestBench& operator=(const TestBench&) = delete;

  const Kernel& kernel() const { return kernel_; }

  // Comes first in each batch, and the token applies to the calls that follow. It does the slow
  // set-up, if that is still to do. `pinned` is as for RunnerProcess. Throws KernelError if the
  // expected results take longer than `patience`.
  void prepare(bool pinned, Seconds patience, const std::stop_token& stop);
  // Ends the runner, to free its memory. The expected results stay.
  void release() { runner_.reset(); }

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
  bool pinned_ = false;
  std::stop_token stop_;
  Instant evaluate_until_ = Instant::max();
  std::array<std::unique_ptr<Reference>, kDataSets.size()> references_;
  std::unique_ptr<RunnerProcess> runner_;
  // Whose outputs the runner holds a copy of, and on which data.
  std::pair<SharedLibrary, DataSet> kept_;
};

}  // namespace kerntune
