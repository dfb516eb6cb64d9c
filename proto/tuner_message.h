// Conversions for kerntune/v1/tuner.proto. Each from_message throws InputError for a bad kernel or
// a value that is out of range.
#pragma once

#include <optional>
#include <vector>

#include "kerntune/v1/tuner.pb.h"
#include "proto/status_types.h"
#include "proto/tuner_types.h"

namespace kerntune {

v1::TargetQuery to_message(const TargetQuery& query);
TargetQuery from_message(const v1::TargetQuery& message);

v1::TuneRequest to_message(const TuneRequest& request);
TuneRequest from_message(const v1::TuneRequest& message);

v1::TuneEvent to_message(const TuneEvent& event);
// Empty for a kind of event that only a newer server knows.
std::optional<TuneEvent> from_message(const v1::TuneEvent& message);

v1::LookupRequest to_message(const LookupRequest& request);
LookupRequest from_message(const v1::LookupRequest& message);

v1::LookupResponse to_message(const std::vector<KernelResult>& results);
std::vector<KernelResult> from_message(const v1::LookupResponse& message);

v1::ListTrialsResponse to_message(const TrialList& list);
TrialList from_message(const v1::ListTrialsResponse& message);

v1::ListDevicesResponse to_message(const std::vector<Device>& devices);
std::vector<Device> from_message(const v1::ListDevicesResponse& message);

v1::StatusResponse to_message(const FarmStatus& status);
FarmStatus from_message(const v1::StatusResponse& message);

}  // namespace kerntune
