// The farm shares workers among jobs. The Roster knows the workers, the JobBook the jobs, and the
// Dispatcher matches them. None of the three is thread-safe or ever waits. The Daemon puts them
// behind one lock, gives them the time, and runs their slow work on threads outside that lock.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proto/status.h"
#include "proto/worker_types.h"
#include "server/farm/farm_policy.h"
#include "server/farm/log.h"

namespace kerntune {

class CacheReader;

struct JobUpdate {
  std::vector<TuneEvent> events;
  bool finished = false;
  std::exception_ptr error;  // Why it failed; null otherwise.
};

// What the RPCs do, without gRPC. Streams and long polls are callbacks, so no thread waits for one.
// A callback runs under the daemon's lock, on any thread, and perhaps before the call that gave it
// returns. So it must neither wait nor call the daemon. Methods throw Error. Thread-safe.
class Daemon {
 public:
  // Names a callback that is still due.
  using Ticket = uint64_t;
  // Its last call is the one with `finished`.
  using Watcher = std::function<void(JobUpdate)>;
  // Called once. If the error is not null, there is no response.
  using Reply = std::function<void(PollResponse, std::exception_ptr)>;

  Daemon(const std::string& db_path, bool read_only, const FarmPolicy& policy, Log log);
  ~Daemon();

  // Submits a job. Unless it is detached, its stream goes on to the end, and hang_up() stops it.
  Ticket tune(TuneRequest request, const Caller& caller, Watcher watcher);
  // Follows a job, beginning with what it has done so far.
  Ticket watch(const std::string& job_id, Watcher watcher);
  Ticket poll(const PollRequest& request, Reply reply);
  // The caller has gone. After this returns, the callback is not called again. Any ticket will do.
  void hang_up(Ticket ticket);

  void stop(const std::string& job_id, const Caller& caller);
  // If the lock is held up, these two give at once what was last known.
  FarmStatus status();
  FarmCounters counters();

  // These three read the database side by side, and never wait for the lock.
  std::vector<KernelResult> lookup(const LookupRequest& request);
  TrialList trials(const Tunable& kernel, const TargetQuery& query, bool include_context = false);
  std::vector<Device> devices();
  // For questions that do not depend on which workers are live.
  CacheReader& reader();

  // Takes no more jobs and leases no more batches, and waits up to `seconds` for those that are
  // out. Then it ends every stream and poll. Durable jobs stay stored, and others are stopped.
  // `on_begun` runs once jobs are refused, and must not call the daemon. Returns whether any stream
  // was open.
  bool drain(
      double seconds, const std::function<void()>& on_begun = [] {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
