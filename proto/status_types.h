// What `status` shows, as plain values. The fields are explained in kerntune/v1/tuner.proto.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune {

enum class JobState : uint8_t { queued, running, done, failed, cancelled };
enum class WorkerState : uint8_t { idle, busy, set_aside };

constexpr std::string_view name_of(JobState state) {
  constexpr std::array kNames{"queued", "running", "done", "failed", "cancelled"};
  return kNames[static_cast<size_t>(state)];
}

constexpr std::string_view name_of(WorkerState state) {
  constexpr std::array kNames{"idle", "busy", "set_aside"};
  return kNames[static_cast<size_t>(state)];
}

struct JobStatus {
  std::string id;
  JobState state = JobState::queued;
  std::string reason;  // Why it waits, or why it failed.
  std::string client;
  int priority = 0;
  bool detached = false;
  std::string merged_with;  // The earlier job whose work it shares, if any.
  std::string device;       // For people.
  int kernels = 0;
  int kernels_done = 0;
  int64_t trials = 0;
  int workers = 0;  // That hold a batch of it now.
  double fraction = 0;
  double elapsed_seconds = 0;

  std::string note() const {
    if (merged_with.empty()) return reason;
    return "merged with " + merged_with + (reason.empty() ? "" : "; ") + reason;
  }
};

struct WorkerStatus {
  std::string id;
  Device device;
  WorkerState state = WorkerState::idle;
  std::string job;         // The one that it works on.
  std::string last_error;  // Also why it was set aside.
  int64_t trials = 0;
  double busy_seconds = 0;
  double connected_seconds = 0;

  double utilisation() const {
    return connected_seconds > 0 ? busy_seconds / connected_seconds : 0;
  }
};

struct FarmStatus {
  std::vector<JobStatus> jobs;  // Oldest first, with the latest that have ended.
  std::vector<WorkerStatus> workers;
};

}  // namespace kerntune
