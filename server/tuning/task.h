#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "db/store.h"
#include "proto/status.h"
#include "proto/tuner_types.h"
#include "server/tuning/budget.h"
#include "server/tuning/trial_queue.h"
#include "tuner/tunable/rival.h"

namespace kerntune {

// Runs slow work, at once or on another thread. In the second case, its owner asks the job for a
// batch again when the work is done.
using Background = std::function<void(std::function<void()>)>;

// What the tasks of one job share.
struct JobContext {
  TuneRequest request;
  Store& store;
  Background background;
  std::function<double()> elapsed;  // As Job's.
  int max_losses = 0;               // As FarmPolicy's.
  int64_t resumed_since = 0;        // As Resumption::since.
  uint64_t next_id = 1;             // Of trials and batches.
  Target target{};
  bool on_gpu = false;
  Budget budget{0, 0};
  Roofline roofline{};
  std::vector<TuneEvent> events{};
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

// One kernel's part in a job: a search, a verification, or a probe of the roofline. This class has
// contenders made, leases them in batches and gathers their results. Each kind says which
// contenders it wants, and what their results mean. The context must outlive it.
class Task {
 public:
  Task(JobContext& job, Tunable kernel, Phase first)
      : job_(job), phase_(first), kernel_(std::move(kernel)) {}
  virtual ~Task() = default;

  const Tunable& kernel() const { return kernel_; }
  Phase phase() const { return phase_; }
  bool is_done() const { return done_; }
  // Whether it has a recipe out, and whether that is still being followed.
  bool has_recipe_out() const { return prepared_.valid(); }
  bool is_preparing() const;

  // A baseline, a race or a probe. These go first, as all else waits for them.
  std::optional<Batch> urgent_batch();
  // `workers` could take its batches.
  virtual std::optional<Batch> search_batch(size_t /*workers*/) { return std::nullopt; }
  // Empty unless the result gives one of its trials a time that no device could reach, or a fault
  // that a worker of that generator cannot be trusted to find.
  std::string why_unbelievable(const TrialResult& result, int worker_generator) const;
  // Commits those of the results that it waits for, and returns them.
  std::vector<TrialResult> accept(const std::vector<TrialResult>& results);
  // Takes back the unreported trials of a batch that took `seconds` and gave `results`.
  void end_batch(uint64_t batch, BatchEnding ending, double seconds, size_t results);
  // The kernel cannot be measured. It keeps any best so far, but does not count as tuned.
  virtual void give_up(const std::string& cause);
  // Commits what it has done, finished or not.
  virtual void conclude(SearchEnding ending);

  // The best so far, for its kernel or an equal one under other names.
  virtual KernelResult result(const Tunable& /*named*/, int /*index*/) { return {}; }
  // Something to test a worker with.
  virtual std::optional<TimedProgram> known_good() const { return std::nullopt; }
  virtual int64_t trials() const { return 0; }
  // These two are 0 while there is no good result.
  virtual double best_ms() const { return 0; }
  virtual double baseline_ms() const { return 0; }

 protected:
  // Its first contenders.
  virtual Recipe open() = 0;
  // Which of a recipe's contenders are to be measured.
  virtual std::vector<Contender> take(Prepared prepared) { return std::move(prepared.contenders); }
  // Fills in what a batch needs besides its trials.
  virtual void complete(Batch& batch) = 0;
  // In a race, the results come together.
  virtual void record(const std::vector<Measured>& results) = 0;
  virtual void note_batch(BatchEnding /*ending*/, double /*seconds*/, size_t /*results*/) {}
  // A trial has taken down too many workers.
  virtual void note_dropped_trial(const std::string& cause) { give_up(cause); }
  // With nothing out, goes on to each phase that needs no result first. Returns whether it is done.
  virtual bool move_on() { return queue_.empty(); }
  // The oldest generator whose workers can show that a fault is the candidate's.
  virtual int oldest_witness(Outcome fault) const;

  void prepare(Recipe recipe);
  // Queues what the last recipe gave. Returns false if that is not ready.
  bool collect();
  void advance();
  Batch lease(Budget::Allowance allowance);

  JobContext& job_;
  Phase phase_;
  TrialQueue queue_;
  double race_seconds_ = 0;
  std::string given_up_for_;
  bool done_ = false;

 private:
  void commit_race();

  Tunable kernel_;
  std::future<Prepared> prepared_;
  std::vector<Measured> race_results_;
  size_t batches_out_ = 0;
  bool opened_ = false;
};

// Each of the first two is done from the start if the store answers it. `slot` is a search's place
// in the job's budget.
std::unique_ptr<Task> make_search_task(JobContext& job, const Tunable& kernel, KernelSearch search,
                                       bool narrowed, Effort granted, size_t slot);
// Checks and times the stored winner again, and in the same race that of any `rival`.
std::unique_ptr<Task> make_verify_task(JobContext& job, const Tunable& kernel, KernelSearch search,
                                       std::optional<Rival> rival);
// Together they measure the target's roofline. None, unless a job of so many searches gains by it.
std::vector<std::unique_ptr<Task>> make_probe_tasks(JobContext& job, size_t searches);

}  // namespace kerntune
