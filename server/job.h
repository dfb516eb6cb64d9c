#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "proto/worker_types.h"
#include "server/budget.h"
#include "server/plan.h"
#include "server/trial_queue.h"
#include "tuner/base/clock.h"

namespace kerntune {

// One Tune request on its way from baselines to results. It has at most one batch out at a time,
// and does its own computing only between batches, while the worker is idle.
//
// Methods may throw Error; the caller then calls fail(). Not thread-safe.
class Job {
 public:
  // Trial and batch ids count up from `first_id`. The store and the clock must outlive the job.
  Job(TuneRequest request, uint64_t first_id, Store& store, const Clock& clock);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const TuneRequest& request() const { return request_; }
  // Empty until aim() is called.
  const std::optional<Target>& target() const { return target_; }
  // Whether a worker has asked it for a batch. From then on its target is fixed.
  bool started() const { return started_; }
  bool finished() const { return finished_; }
  // Why it failed; null otherwise.
  const std::exception_ptr& error() const { return error_; }
  // The id of the batch that is out, or 0.
  uint64_t batch_out() const { return lease_ ? lease_->batch_id : 0; }

  // Plans the job for a target, and finishes it if everything is cached.
  void aim(const Target& target);
  // Needs a target, and no batch out. Empty if the job has now finished.
  std::optional<Batch> next_batch(const Device& device);
  // Commits those of the results that the job waits for.
  void accept(const std::vector<TrialResult>& results);
  // Takes back the unreported trials of the batch that is out.
  void end_batch(bool worker_lost);
  // Ends the batch that is out, and measures no more of its kernel.
  void give_up_kernel(const std::string& cause);
  // Finishes the job if it is too far past its time limit to wait for its batch.
  void enforce_limit();
  // Finishes now, with the best so far.
  void stop() { finish(SearchEnding::stopped); }
  void fail(std::exception_ptr error);

  void notify(std::string text) { events_.emplace_back(Notice{std::move(text)}); }
  std::vector<TuneEvent> take_events();

 private:
  struct Lease {
    uint64_t batch_id = 0;
    double since = 0;
    size_t results = 0;
  };

  double elapsed() const { return clock_.now() - submitted_; }
  KernelTuning& tuning() { return *plan_.to_tune[current_].tuning; }

  void start(const Device& device);
  void enter(Phase phase, size_t kernel);
  // What to lease of the queue, which it tops up. No trials means that the phase is over.
  Budget::Allowance prepare_batch();
  void prepare_race();
  void advance();
  void commit_race();
  void finish(SearchEnding ending);
  void report(const PlannedKernel& kernel);
  void report_cached();
  void report_progress();

  TuneRequest request_;
  Store& store_;
  const Clock& clock_;
  double submitted_;
  std::optional<Target> target_;
  Plan plan_;
  Budget budget_{0, 0};

  bool started_ = false;
  bool on_gpu_ = false;
  bool finished_ = false;
  std::exception_ptr error_;
  std::vector<TuneEvent> events_;

  // Every kernel's baseline comes first; then each kernel in turn has its search and its race.
  Phase phase_ = Phase::baseline;
  size_t current_ = 0;  // In plan_.to_tune.
  size_t concluded_ = 0;
  bool space_used_up_ = false;
  double race_seconds_ = 0;
  std::vector<Measured> race_results_;
  TrialQueue queue_;
  uint64_t next_batch_id_;
  std::optional<Lease> lease_;
};

}  // namespace kerntune
