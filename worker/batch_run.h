#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "proto/worker_types.h"
#include "worker/device/backend.h"

namespace kerntune {

// Measures one batch on a thread of its own, so that its owner can keep up the heartbeat. The
// destructor abandons the batch.
class BatchRun {
 public:
  // The back end is not to be used otherwise during this object's life.
  BatchRun(Backend& backend, Batch batch);

  uint64_t id() const { return batch_.id; }

  // Waits for the batch's end, `patience` or a stop, whichever comes first.
  void wait(std::chrono::milliseconds patience, const std::stop_token& stop);
  // Ends the batch now, and returns once it has ended.
  void abandon();
  // Moves what is new into the request. Returns whether the batch has ended.
  bool report(PollRequest& request);

 private:
  void run(Backend& backend, const std::stop_token& stop);
  void race(Backend& backend, const MeasureOptions& options);
  std::vector<Program> programs() const;

  Batch batch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<TrialResult> results_;
  std::optional<WorkerFailure> failure_;
  bool ended_ = false;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace kerntune
