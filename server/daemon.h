#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "db/store.h"
#include "server/dispatcher.h"
#include "server/server.h"
#include "tuner/base/clock.h"

namespace kerntune {

// What the RPCs do, without gRPC: the store and the dispatcher behind one lock, with the waiting
// that streams and long polls need. Methods throw InputError or Error. Thread-safe.
class Daemon {
 public:
  // Tells whether the caller has hung up.
  using Cancelled = std::function<bool()>;
  // Delivers an event, and tells whether the caller is still there.
  using Send = std::function<bool(const TuneEvent&)>;

  explicit Daemon(const ServerOptions& options);

  // Runs a job to its end. If the caller hangs up, the job is stopped.
  void tune(TuneRequest request, const Send& send, const Cancelled& cancelled);
  void stop(const std::string& job_id);
  std::vector<KernelResult> lookup(const LookupRequest& request);
  TrialList trials(const Kernel& kernel, const TargetQuery& query);
  std::vector<Device> devices();
  // Empty if the daemon is shutting down.
  std::optional<PollResponse> poll(const PollRequest& request, const Cancelled& cancelled);

  // Stops every job, refuses new ones and ends every wait. Returns whether any job was running.
  bool shut_down();

 private:
  JobUpdate wait_for_update(const std::string& job_id);

  const bool read_only_;
  const SteadyClock clock_;
  std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable job_changed_;
  Store store_;
  Dispatcher dispatcher_;
  bool shutting_down_ = false;
};

}  // namespace kerntune
