// The wire format. Code works with plain values, which *_types.h declare, and these functions turn
// them into the generated messages of kerntune/v1 and back. Each from_message() checks what it
// reads, and throws InputError for a bad kernel or a value that is out of range.
#pragma once

#include <vector>

#include "kerntune/v1/tuner.pb.h"
#include "kerntune/v1/worker.pb.h"
#include "proto/kernel_message.h"
#include "proto/tuner_types.h"
#include "proto/worker_types.h"

namespace kerntune {

// The most threads that a target may have.
inline constexpr int kMaxThreads = 1024;

#define KERNTUNE_CONVERTS(Value, Message)     \
  v1::Message to_message(const Value& value); \
  Value from_message(const v1::Message& message)

KERNTUNE_CONVERTS(DeviceLimits, DeviceLimits);
KERNTUNE_CONVERTS(Target, Target);
KERNTUNE_CONVERTS(GridAxis, GridAxis);
KERNTUNE_CONVERTS(GpuLaunch, GpuLaunch);
KERNTUNE_CONVERTS(Program, Program);
KERNTUNE_CONVERTS(Measurement, Measurement);

KERNTUNE_CONVERTS(TargetQuery, TargetQuery);
KERNTUNE_CONVERTS(TuneRequest, TuneRequest);
KERNTUNE_CONVERTS(Size, SizeValue);
KERNTUNE_CONVERTS(KernelResult, KernelResult);
KERNTUNE_CONVERTS(LookupRequest, LookupRequest);
KERNTUNE_CONVERTS(std::vector<KernelResult>, LookupResponse);
KERNTUNE_CONVERTS(TrialRecord, TrialRecord);
KERNTUNE_CONVERTS(Roofline, Roofline);
KERNTUNE_CONVERTS(TrialList, ListTrialsResponse);
KERNTUNE_CONVERTS(Device, Device);
KERNTUNE_CONVERTS(std::vector<Device>, ListDevicesResponse);

KERNTUNE_CONVERTS(Trial, Trial);
KERNTUNE_CONVERTS(Batch, Batch);
KERNTUNE_CONVERTS(TrialResult, TrialResult);
KERNTUNE_CONVERTS(WorkerFailure, WorkerFailure);
KERNTUNE_CONVERTS(PollRequest, PollRequest);
KERNTUNE_CONVERTS(PollResponse, PollResponse);

// Each enum on the wire lists the tuner's enumerators in order, after a leading UNSPECIFIED.
template <typename Wire, typename Enum>
Wire enum_to_message(Enum value) {
  return static_cast<Wire>(static_cast<int>(value) + 1);
}

template <typename Enum, typename Wire>
Enum enum_from_message(Wire value, const char* field) {
  static const int count = google::protobuf::GetEnumDescriptor<Wire>()->value_count();
  if (value >= 1 && value < count) return static_cast<Enum>(value - 1);
  throw InputError(std::string("missing or unknown ") + field + " (" + std::to_string(value) + ")");
}

}  // namespace kerntune
