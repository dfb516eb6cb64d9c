// A job is one Tune request on its way to its results. Its plan gives each distinct kernel a Task,
// which leases candidates to workers in batches and stores what they measure. The Job orders those
// batches and keeps the time, and a Budget shares the time out. Nothing in this folder waits, or
// knows which worker holds a batch.
#pragma once

#include <exception>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "server/tuning/job_plan.h"
#include "tuner/base/clock.h"

namespace kerntune {

// What an earlier attempt at a job had done. Its trials are in the store.
struct Resumption {
  int64_t since = 0;  // When the job was first accepted, as the store tells time; 0 for a new one.
  double seconds_used = 0;
};

// Every kernel's baseline goes out first. Then kernels search in turn, and each races once its
// batches are back. Code is prepared only when a batch is asked for or ends, so never while a lone
// worker times a kernel.
//
// Methods may throw Error; the caller then calls fail(). Not thread-safe.
class Job {
 public:
  struct Options {
    uint64_t first_id = 1;  // Trial and batch ids count up from it.
    int max_losses = 3;
    Resumption resumption{};
    Background background;
  };

  // The store and the clock must outlive the job.
  Job(TuneRequest request, const Options& options, Store& store, const Clock& clock);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const TuneRequest& request() const { return context_.request; }
  bool has_source() const { return has_source_; }
  uint64_t first_id() const { return first_id_; }
  // Empty until aim() is called.
  const std::optional<Target>& target() const { return target_; }
  // Whether a worker has asked it for a batch. From then on its target is fixed.
  bool started() const { return started_; }
  bool finished() const { return finished_; }
  // Why it failed; null otherwise.
  const std::exception_ptr& error() const { return error_; }
  size_t batches_out() const { return leases_.size(); }
  bool holds(uint64_t batch) const { return leases_.contains(batch); }
  int64_t trials() const;
  // Against its time limit. A detached job's time passes only while it has a batch out.
  double elapsed() const;

  // Whether enforce_limit() may come to do something with no other call between.
  bool is_on_the_clock() const {
    return started_ && counting_since_ && context_.budget.limit() > 0;
  }
  // Whether the last next_batch() left a batch to be prepared, and whether that is still going on.
  bool owes_batch() const { return owed_.has_value(); }
  bool is_preparing() const { return owed_ && task(owed_->task).is_preparing(); }

  // Plans the job for a target, and finishes it if everything is cached.
  void aim(const Target& target);
  // Needs a target. Empty if it has nothing to lease just now. `workers` could take its batches.
  // If the worker `has_waited` for the batch that was owed, that time counts in the batch's cost.
  std::optional<Batch> next_batch(const Device& device, size_t workers, bool has_waited);
  // These three are as Task's.
  std::optional<TimedProgram> known_good(uint64_t batch) const {
    return holder(batch).known_good();
  }
  std::string why_unbelievable(const TrialResult& result, int worker_generator) const;
  void give_up_kernel(uint64_t batch, const std::string& cause) { holder(batch).give_up(cause); }
  // Commits those of the results that the job waits for. Returns the outcomes that it stored.
  std::vector<Outcome> accept(const std::vector<TrialResult>& results);
  // Takes back the batch's unreported trials.
  void end_batch(uint64_t batch, BatchEnding ending);
  // Finishes the job if it is too far past its time limit to wait for its batches.
  void enforce_limit();
  // Finishes now, with the best so far.
  void stop() { finish(SearchEnding::stopped); }
  // The results that stop() would add.
  std::vector<TuneEvent> unreported_results() const;
  void fail(std::exception_ptr error);

  void notify(std::string text) { context_.events.push_back(notice(std::move(text))); }
  std::vector<TuneEvent> take_events() { return std::exchange(context_.events, {}); }

 private:
  struct Lease {
    size_t task = 0;
    double since = 0;  // When it was asked for, so that preparing it counts in its cost.
    std::vector<uint64_t> trials{};
    size_t results = 0;
  };

  Task& task(size_t index) const { return *plan_.tasks[index].task; }
  Task& holder(uint64_t batch) const { return task(leases_.at(batch).task); }

  void start(const Device& device);
  // Shares out the time, once all that it rests on has been measured. Returns whether it has been.
  bool weigh_kernels();
  void conclude_if_done(size_t index);
  void conclude(size_t index, SearchEnding ending);
  void finish(SearchEnding ending);
  void add_results(const PlannedTask& planned, Parts& parts, std::vector<TuneEvent>& events) const;
  // For a task: its kernel's position in the request, and the run of tasks for that kernel's parts.
  int owner_of(size_t index) const;
  std::pair<size_t, size_t> siblings_of(size_t index) const;
  void report_cached();
  void report_progress(size_t index);

  JobContext context_;
  bool has_source_ = device_of_sources(context_.request.kernels).has_value();
  uint64_t first_id_;
  const Clock& clock_;
  double seconds_used_;
  double seconds_served_;                 // By all its workers together.
  std::optional<double> counting_since_;  // While its time passes.
  std::optional<Target> target_;
  JobPlan plan_;
  size_t kernels_ = 0;    // The first so many tasks answer the request, and any others are probes.
  size_t concluded_ = 0;  // Of those.
  std::map<uint64_t, Lease> leases_;  // By batch.
  std::optional<Lease> owed_;

  bool started_ = false;
  bool weighed_ = false;
  bool finished_ = false;
  std::exception_ptr error_;
};

}  // namespace kerntune
