#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "db/store.h"
#include "server/farm/job_book.h"
#include "server/farm/roster.h"

namespace kerntune {

// Matches jobs with workers. No call waits, and time passes only through the clock. Whatever goes
// wrong within a job touches that job alone. Not thread-safe.
class Dispatcher {
 public:
  // The store and the clock must outlive it. When work that `background` put off is done, idle
  // workers are to claim() again.
  Dispatcher(
      Store& store, const Clock& clock, const FarmPolicy& policy, Log log,
      Background background = [](const std::function<void()>& work) { work(); });

  // These four are as JobBook's.
  std::string submit(TuneRequest request, const Caller& caller = {});
  void stop(const std::string& job_id, const Caller& caller = {}) { jobs_.stop(job_id, caller); }
  JobUpdate collect(const std::string& job_id, Bookmark& bookmark) {
    return jobs_.collect(job_id, bookmark);
  }
  std::set<std::string> take_news() { return jobs_.take_news(); }

  // One call of the worker protocol. Throws InputError for a device that is ill described.
  PollResponse poll(const PollRequest& request);
  // Looks again for a batch, for a worker whose call is still open.
  std::optional<Batch> claim(const std::string& worker_id);
  // Forgets a worker that hung up while idle.
  void hang_up(const std::string& worker_id);

  // Acts on the time: on lost workers, time limits, and jobs that wait.
  void tick();

  // Leases nothing more. Jobs that no later server would resume are stopped.
  void begin_drain();
  bool has_batches_out();
  void save_jobs() { jobs_.save_all(); }

  const Roster& roster() const { return roster_; }
  std::vector<Device> live_devices() const { return roster_.devices(); }
  FarmStatus status();
  JobStatus status_of(const std::string& job_id) { return JobBook::status_of(jobs_.find(job_id)); }
  const FarmCounters& counters() const { return counters_; }

 private:
  void tick_if_due();
  void take_report(Worker& worker, const PollRequest& request);
  void take_results(Worker& worker, const std::vector<TrialResult>& results);
  void take_failure(Worker& worker, const WorkerFailure& failure);
  void release(Worker& worker, BatchEnding ending);
  std::optional<Batch> lease(Worker& worker);
  std::optional<Batch> lease_from(JobWork& work, Worker& worker, bool has_waited);
  bool may_run(const Worker& worker, const JobWork& work) const;
  bool has_worker(const JobWork& work) const;
  void watch_for_worker(JobWork& work);
  bool needs_ticks(const JobWork& work) const;
  std::string why_waiting(const JobWork& work);
  JobWork* work_with_batch(uint64_t batch);

  Store& store_;
  const Clock& clock_;
  FarmPolicy policy_;
  Log log_;
  FarmCounters counters_;
  Roster roster_;
  JobBook jobs_;
  uint64_t ticked_roster_ = 0;  // Its version at the last tick.
  uint64_t batches_served_ = 0;
  double last_tick_ = 0;
  bool draining_ = false;
};

}  // namespace kerntune
