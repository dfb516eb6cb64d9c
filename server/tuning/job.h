#pragma once

#include <exception>
#include <map>
#include <optional>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "proto/worker_types.h"
#include "server/tuning/budget.h"
#include "server/tuning/job_plan.h"
#include "server/tuning/roofline_probes.h"
#include "server/tuning/stall.h"
#include "server/tuning/trial_queue.h"
#include "tuner/base/clock.h"

namespace kerntune {

// What an earlier attempt at a job had done. Its trials are in the store.
struct Resumption {
  int64_t since = 0;  // When the job was first accepted, as the store tells time; 0 for a new one.
  double seconds_used = 0;
};

// How a batch came back.
enum class BatchEnding : uint8_t {
  returned,
  excused,  // The worker left or failed, which says nothing about its trials.
  lost,
};

// A candidate whose time is known.
struct TimedProgram {
  Program program;
  double time_ms = 0;
};

// One Tune request on its way from baselines to results, on any number of workers. Every kernel's
// baseline goes out first. Then kernels search in turn, and each races once its batches are back.
// It computes only when a batch is asked for or ends, so never while a lone worker times a kernel.
//
// Methods may throw Error; the caller then calls fail(). Not thread-safe.
class Job {
 public:
  struct Options {
    uint64_t first_id = 1;  // Trial and batch ids count up from it.
    int max_losses = 3;
    Resumption resumption{};
  };

  // The store and the clock must outlive the job.
  Job(TuneRequest request, const Options& options, Store& store, const Clock& clock);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const TuneRequest& request() const { return request_; }
  uint64_t first_id() const { return options_.first_id; }
  // Empty until aim() is called.
  const std::optional<Target>& target() const { return target_; }
  // Whether a worker has asked it for a batch. From then on its target is fixed.
  bool started() const { return started_; }
  bool finished() const { return finished_; }
  // Why it failed; null otherwise.
  const std::exception_ptr& error() const { return error_; }
  size_t batches_out() const { return leases_.size() + probes_.batches_out(); }
  bool holds(uint64_t batch) const { return leases_.contains(batch) || probes_.holds(batch); }
  int64_t trials() const;
  // Against its time limit. A detached job's time passes only while it has a batch out.
  double elapsed() const;

  // Whether enforce_limit() may come to do something with no other call between.
  bool is_on_the_clock() const { return started_ && counting_since_ && budget_.limit() > 0; }

  // Plans the job for a target, and finishes it if everything is cached.
  void aim(const Target& target);
  // Needs a target. Empty if it has nothing to lease just now. `workers` could take its batches.
  std::optional<Batch> next_batch(const Device& device, size_t workers);
  // The best so far of a search batch's kernel.
  std::optional<TimedProgram> best_of_batch(uint64_t batch) const;
  // Empty unless the result gives one of its trials a time that no device could reach, or a fault
  // that a worker of that generator cannot be trusted to find.
  std::string why_unbelievable(const TrialResult& result, int worker_generator) const;
  // Commits those of the results that the job waits for, and returns their outcomes.
  std::vector<Outcome> accept(const std::vector<TrialResult>& results);
  // Takes back the batch's unreported trials.
  void end_batch(uint64_t batch, BatchEnding ending);
  // Measures no more of the batch's kernel.
  void give_up_kernel(uint64_t batch, const std::string& cause);
  // Finishes the job if it is too far past its time limit to wait for its batches.
  void enforce_limit();
  // Finishes now, with the best so far.
  void stop() { finish(SearchEnding::stopped); }
  // The results that stop() would add.
  std::vector<KernelResult> unreported_results() const;
  void fail(std::exception_ptr error);

  void notify(std::string text) { events_.emplace_back(Notice{std::move(text)}); }
  std::vector<TuneEvent> take_events();

 private:
  // One of plan_.to_tune.
  struct Turn {
    Phase phase = Phase::baseline;
    TrialQueue queue;
    Stall stall;
    size_t batches_out = 0;
    bool has_slice = false;
    bool search_is_over = false;
    bool space_used_up = false;
    bool dropped_a_trial = false;
    bool concluded = false;
    double race_seconds = 0;
    std::vector<Measured> race_results;
  };
  struct Lease {
    size_t kernel = 0;
    double since = 0;
    size_t unreported = 0;
    std::vector<uint64_t> trials{};
  };

  KernelTuning& tuning(size_t kernel) const { return *plan_.to_tune[kernel].tuning; }

  void start(const Device& device);
  bool is_worth_probing() const;
  void open(size_t kernel);
  // Shares out the time, once all that it rests on has been measured. Returns whether it has been.
  bool weigh_kernels();
  // From 0 to 1, by whichever will end the search first.
  double search_progress(size_t kernel);
  // What to lease of the kernel's queue, which it tops up.
  Budget::Allowance prepare_search(size_t kernel, size_t workers);
  void prepare_race(size_t kernel);
  // Moves the kernel on to each next phase that needs no result first.
  void advance(size_t kernel);
  Batch lease(size_t kernel, Budget::Allowance allowance, double since);
  void pause_if_idle();
  void commit_race(size_t kernel);
  void count_loss(uint64_t batch, size_t kernel);
  void give_up(size_t kernel, const std::string& cause);
  void conclude(size_t kernel, SearchEnding ending);
  void finish(SearchEnding ending);
  void add_results(const PlannedKernel& kernel, std::vector<KernelResult>& results) const;
  void report(const PlannedKernel& kernel);
  void report_cached();
  void report_progress(size_t kernel);

  TuneRequest request_;
  Options options_;
  Store& store_;
  const Clock& clock_;
  double seconds_used_;
  double seconds_served_;                 // By all its workers together.
  std::optional<double> counting_since_;  // While its time passes.
  std::optional<Target> target_;
  JobPlan plan_;
  Budget budget_{0, 0};

  RooflineProbes probes_;
  std::map<uint64_t, double> probes_since_;  // By batch.
  Roofline roofline_;

  bool started_ = false;
  bool weighed_ = false;
  bool on_gpu_ = false;
  bool finished_ = false;
  std::exception_ptr error_;
  std::vector<TuneEvent> events_;

  std::vector<Turn> turns_;  // Of the kernels that have been opened.
  size_t concluded_ = 0;
  uint64_t next_id_;
  std::map<uint64_t, Lease> leases_;  // By batch.
};

}  // namespace kerntune
