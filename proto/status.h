// A job's events and a farm's status are only passed on and shown, so all code uses their generated
// messages. The fields are explained in kerntune/v1/tuner.proto.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "kerntune/v1/tuner.pb.h"

namespace kerntune {

using FarmStatus = v1::StatusResponse;
using v1::JobStatus;
using v1::TuneEvent;
using v1::WorkerStatus;

// A newer server may send a state that this release does not know.
inline std::string_view name_of(JobStatus::State state) {
  constexpr std::array kNames{"unknown", "queued", "running", "done", "failed", "cancelled"};
  return kNames.at(JobStatus::State_IsValid(state) ? static_cast<size_t>(state) : 0);
}

inline std::string_view name_of(WorkerStatus::State state) {
  constexpr std::array kNames{"unknown", "idle", "busy", "set_aside"};
  return kNames.at(WorkerStatus::State_IsValid(state) ? static_cast<size_t>(state) : 0);
}

inline std::string note_of(const JobStatus& job) {
  if (job.merged_with().empty()) return job.reason();
  return "merged with " + job.merged_with() + (job.reason().empty() ? "" : "; ") + job.reason();
}

inline double utilisation_of(const WorkerStatus& worker) {
  return worker.connected_seconds() > 0 ? worker.busy_seconds() / worker.connected_seconds() : 0;
}

inline TuneEvent notice(std::string text) {
  TuneEvent event;
  event.set_notice(std::move(text));
  return event;
}

}  // namespace kerntune
