// The Dispatch service's messages as plain values, so that few files need protobuf. The protocol is
// explained in kerntune/v1/worker.proto.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/search/measurement.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// The longest that the server holds an idle worker's call.
inline constexpr double kLongPollSeconds = 2;
// A worker that is silent for this long is taken for lost.
inline constexpr double kLeaseSeconds = 15;

struct Trial {
  uint64_t id = 0;
  Program program;
  std::optional<Tunable> kernel{};  // In place of the batch's.
};

struct Batch {
  uint64_t id = 0;
  Tunable kernel;
  Target target;
  std::vector<Trial> trials;
  double trial_timeout_seconds = 0;
  double budget_seconds = 0;  // From receipt; 0 for no limit. The first trial always runs.
  double best_ms = 0;         // 0 if there is no best.
  bool race = false;
  std::optional<Program> reference;  // The baseline, unless it has failed.
  bool may_skip = false;             // Whether a trial that is bound to be slow may go unrun.
  bool patient = false;              // Whether even a slow trial's time is wanted.
};

struct TrialResult {
  uint64_t trial_id = 0;
  Measurement measurement;
};

struct WorkerFailure {
  uint64_t batch_id = 0;
  std::string message;
  bool kernel_only = false;  // The worker can still measure other kernels.
};

struct PollRequest {
  std::string worker_id;
  std::string worker_name;
  Target offer;  // `threads` holds the worker's cores, and `cache` its default.
  int device_index = 0;
  uint64_t active_batch = 0;  // 0 when idle.
  std::vector<TrialResult> results;
  std::optional<WorkerFailure> failure;
  bool leaving = false;
  int generator = kGeneratorVersion;
  bool takes_source = false;
};

struct PollResponse {
  std::optional<Batch> batch;
  bool abandon = false;
};

}  // namespace kerntune
