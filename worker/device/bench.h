#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/device/runner_process.h"

namespace kerntune {

// What one kernel's candidates are checked against, and their runner, which is replaced whenever a
// trial costs it. Calls throw TrialFailure, Error or Stopped, and the bench stays usable. Not
// thread-safe.
class Bench {
 public:
  // `signature` is for a user's own source.
  Bench(Kernel kernel, runner::Signature signature)
      : kernel_(std::move(kernel)), signature_(std::move(signature)) {}
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  virtual ~Bench() = default;

  const Kernel& kernel() const { return kernel_; }

  // Comes first in each batch, and the token applies to the calls that follow. It does the slow
  // set-up, if that is still to do. Throws KernelError if the expected results take longer than
  // `patience`.
  virtual void prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) = 0;
  // Leaves the other bench only its expected results. The next prepare() frees what the runner
  // holds for it, and keeps a GPU's runner, which is slow to start.
  void take_runner(Bench& other) { set_runner(std::move(other.runner_)); }
  void set_runner(std::unique_ptr<RunnerProcess> runner);
  bool has_runner() const { return runner_ != nullptr; }

  // Those after kUsualDataSets.
  virtual std::vector<DataSet> further_sets() const { return {}; }
  // Whether check() looks at every element, so that compare() adds nothing.
  virtual bool checks_all() const = 0;

  // What a user should know of the checks, to go with that candidate's result. Mostly empty.
  virtual std::string remark_on(const SharedLibrary& /*library*/) const { return ""; }

  // Runs the candidate on a data set and checks what it wrote. Returns a run's seconds.
  virtual double check(const SharedLibrary& library, DataSet set, runner::Limits limits) = 0;
  // Like check(), and keeps the outputs for compare(). It does nothing if they are kept already.
  void keep(const SharedLibrary& library, DataSet set, runner::Limits limits);
  // Like check(), but also compares the whole output with the kept one. Sets `kept_failure` if the
  // kept output is wrong.
  virtual void compare(const SharedLibrary& library, DataSet set, runner::Limits limits,
                       std::optional<Measurement>& kept_failure) = 0;

  runner::Timed time(const SharedLibrary& library, const runner::Time& request);

 protected:
  // The first step of prepare(). It drops a runner that is not fit to go on.
  void adopt(const RunnerSetup& setup, const std::stop_token& stop);
  RunnerProcess& running();
  const std::stop_token& stop() const { return stop_; }

 private:
  // For a runner that is about to load this kernel.
  virtual std::vector<runner::Argument> arguments_to_load() = 0;
  virtual void check_and_keep(const SharedLibrary& library, DataSet set, runner::Limits limits) = 0;

  Kernel kernel_;
  runner::Signature signature_;
  RunnerSetup setup_;
  std::stop_token stop_;
  std::unique_ptr<RunnerProcess> runner_;
  bool loaded_ = false;  // Whether the runner holds this kernel.
  // Whose outputs the runner holds a copy of, and on which data.
  std::pair<SharedLibrary, DataSet> kept_;
};

}  // namespace kerntune
