// Who asks things of the dispatcher, the rules that it keeps, and what it counts.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "proto/status.h"
#include "proto/tuner_types.h"
#include "proto/worker_types.h"
#include "tuner/base/error.h"

namespace kerntune {

struct Caller {
  std::string name{};    // Its token's. Without tokens it is empty, and a request names its client.
  bool is_admin = true;  // Whether it may stop other clients' jobs.
  bool may_send_source = false;  // By its token.
};

struct FarmPolicy {
  // Whether jobs are stored, and resumed by the next server. Only one such server may use a
  // database.
  bool durable = false;
  // How long a job that is not detached waits for its first worker.
  double worker_wait_seconds = 10;
  // A worker that is silent for this long is taken for lost.
  double lease_seconds = kLeaseSeconds;
  // A candidate is given up once this many workers have been lost over it.
  int max_losses = 3;
  // How often a worker times a known candidate again, where another worker could take its place.
  double probe_seconds = 60;
  double set_aside_seconds = 300;
  // Of one client's unfinished jobs.
  int max_jobs = 100;
  int64_t max_kernels = 20'000;
};

// Since the server started.
struct FarmCounters {
  std::map<Outcome, int64_t> trials;
  std::map<JobStatus::State, int64_t> jobs_ended;
  int64_t jobs_merged = 0;
  int64_t leases_lost = 0;
  int64_t workers_set_aside = 0;
  int64_t database_errors = 0;
};

// The caller has too much work queued.
class QuotaError : public Error {
 public:
  using Error::Error;
};

class PermissionError : public Error {
 public:
  using Error::Error;
};

class UnknownJobError : public InputError {
 public:
  using InputError::InputError;
};

// The server is shutting down, or cannot store results just now. The call may be made again.
class UnavailableError : public Error {
 public:
  using Error::Error;
};

}  // namespace kerntune
