// Conversions for kerntune/v1/worker.proto. Each from_message throws InputError for a bad kernel or
// a value that is out of range.
#pragma once

#include "kerntune/v1/worker.pb.h"
#include "proto/worker_types.h"

namespace kerntune {

v1::PollRequest to_message(const PollRequest& request);
PollRequest from_message(const v1::PollRequest& message);

v1::PollResponse to_message(const PollResponse& response);
PollResponse from_message(const v1::PollResponse& message);

}  // namespace kerntune
