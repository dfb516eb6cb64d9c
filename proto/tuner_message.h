// Conversions for kerntune/v1/tuner.proto. Each from_message throws InputError for a bad kernel or
// a value that is out of range.
#pragma once

#include <vector>

#include "kerntune/v1/tuner.pb.h"
#include "proto/tuner_types.h"

namespace kerntune {

v1::TargetQuery to_message(const TargetQuery& query);
TargetQuery from_message(const v1::TargetQuery& message);

v1::TuneRequest to_message(const TuneRequest& request);
TuneRequest from_message(const v1::TuneRequest& message);

v1::KernelResult to_message(const KernelResult& result);
KernelResult from_message(const v1::KernelResult& message);

v1::Device to_message(const Device& device);
Device from_message(const v1::Device& message);

v1::LookupRequest to_message(const LookupRequest& request);
LookupRequest from_message(const v1::LookupRequest& message);

v1::LookupResponse to_message(const std::vector<KernelResult>& results);
std::vector<KernelResult> from_message(const v1::LookupResponse& message);

v1::ListTrialsResponse to_message(const TrialList& list);
TrialList from_message(const v1::ListTrialsResponse& message);

v1::ListDevicesResponse to_message(const std::vector<Device>& devices);
std::vector<Device> from_message(const v1::ListDevicesResponse& message);

}  // namespace kerntune
