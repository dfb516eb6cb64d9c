#pragma once

#include <exception>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "proto/worker_types.h"
#include "server/job.h"
#include "tuner/base/clock.h"
#include "tuner/base/random.h"

namespace kerntune {

struct JobUpdate {
  std::vector<TuneEvent> events;
  bool finished = false;
  std::exception_ptr error;  // Why it failed; null otherwise.
};

// Matches jobs with workers. No call waits, and time passes only through the clock. Whatever goes
// wrong within a job fails that job alone. Not thread-safe.
class Dispatcher {
 public:
  using Log = std::function<void(std::string_view)>;

  // The store and the clock must outlive it. A job fails after `worker_wait_seconds` without a
  // worker for its target.
  Dispatcher(Store& store, const Clock& clock, double worker_wait_seconds, Log log);

  // Returns the job's id. Throws InputError for a bad request, and DatabaseError.
  std::string submit(TuneRequest request);
  // Finishes the job now, with the best so far. Does nothing for an unknown or finished one.
  void stop(const std::string& job_id);
  // Returns whether any job was running.
  bool stop_all();
  // The events since the last call. A finished job is forgotten once it has been collected.
  JobUpdate collect(const std::string& job_id);

  // One call of the worker protocol.
  PollResponse poll(const PollRequest& request);
  // Looks again for a batch, for a worker whose call is still open.
  std::optional<Batch> claim(const std::string& worker_id);
  // Forgets a worker that hung up while idle.
  void hang_up(const std::string& worker_id);

  // Acts on the time: on lost workers, time limits, and jobs that wait for a worker.
  void tick();

  // The most recently connected first.
  std::vector<Device> live_devices() const;

 private:
  struct Worker {
    std::string id;
    Device device;
    double last_heard = 0;
    uint64_t batch = 0;  // The one it holds, or 0.
  };
  struct JobEntry {
    JobEntry(std::string job_id, TuneRequest request, uint64_t first_id, Store& store,
             const Clock& clock);

    std::string id;
    Job job;
    std::optional<double> waiting_since;  // For a worker.
    bool told_waiting = false;
  };

  Worker& greet(const PollRequest& request);
  void release(Worker& worker, bool lost);
  std::optional<Batch> lease(Worker& worker);
  bool may_run(const Worker& worker, const Job& job) const;
  void watch_for_worker(JobEntry& entry);
  Job* job_with_batch(uint64_t batch_id);

  Store& store_;
  const Clock& clock_;
  double worker_wait_seconds_;
  Log log_;
  Random random_;
  std::list<Worker> workers_;  // The most recently connected first.
  std::list<JobEntry> jobs_;   // The next to be served first.
};

}  // namespace kerntune
