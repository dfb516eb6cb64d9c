// Conversions for kerntune/v1/common.proto. Each from_message throws InputError for a value that
// is out of range.
#pragma once

#include "kerntune/v1/common.pb.h"
#include "tuner/render/program.h"
#include "tuner/search/measurement.h"
#include "tuner/target/target.h"

namespace kerntune {

// The most threads that a target may have.
inline constexpr int kMaxThreads = 1024;

v1::CacheMode to_message(CacheMode mode);
CacheMode from_message(v1::CacheMode message);

v1::Target to_message(const Target& target);
Target from_message(const v1::Target& message);

v1::Program to_message(const Program& program);
Program from_message(const v1::Program& message);

v1::Measurement to_message(const Measurement& measurement);
Measurement from_message(const v1::Measurement& message);

}  // namespace kerntune
