#include "proto/common_message.h"

#include <fmt/format.h>

#include <cmath>

#include "proto/enum_message.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

DeviceLimits limits_from(const v1::DeviceLimits& message) {
  const int vector_bytes = message.vector_bytes();
  const bool is_vector_size =
      vector_bytes >= 8 && vector_bytes <= 256 && (vector_bytes & (vector_bytes - 1)) == 0;
  constexpr int64_t kMaxCacheBytes = int64_t{1} << 40;
  if (!is_vector_size || message.vector_registers() < 1 || message.vector_registers() > 1024 ||
      message.l1_bytes() < 1 || message.l1_bytes() > kMaxCacheBytes || message.l2_bytes() < 1 ||
      message.l2_bytes() > kMaxCacheBytes) {
    throw InputError("the target's vector and cache sizes are missing or out of range");
  }
  return {vector_bytes, message.vector_registers(), message.l1_bytes(), message.l2_bytes()};
}

}  // namespace

v1::CacheMode to_message(CacheMode mode) { return enum_to_message<v1::CacheMode>(mode); }

CacheMode from_message(v1::CacheMode message) {
  return enum_from_message(message, CacheMode::cold, "cache mode");
}

v1::Target to_message(const Target& target) {
  v1::Target message;
  message.set_kind(enum_to_message<v1::DeviceKind>(target.kind));
  message.set_model(target.model);
  message.set_isa(target.isa);
  message.set_threads(target.threads);
  message.set_cache(to_message(target.cache));
  message.set_compiler(target.compiler);
  for (const std::string& flag : target.flags) message.add_flags(flag);
  message.set_driver(target.driver);
  v1::DeviceLimits& limits = *message.mutable_limits();
  limits.set_vector_bytes(target.limits.vector_bytes);
  limits.set_vector_registers(target.limits.vector_registers);
  limits.set_l1_bytes(target.limits.l1_bytes);
  limits.set_l2_bytes(target.limits.l2_bytes);
  return message;
}

Target from_message(const v1::Target& message) {
  if (message.threads() < 1 || message.threads() > kMaxThreads) {
    throw InputError(
        fmt::format("a target has 1 to {} threads, not {}", kMaxThreads, message.threads()));
  }
  return {.kind = enum_from_message(message.kind(), DeviceKind::opencl, "device kind"),
          .model = message.model(),
          .isa = message.isa(),
          .threads = message.threads(),
          .cache = from_message(message.cache()),
          .compiler = message.compiler(),
          .flags = {message.flags().begin(), message.flags().end()},
          .driver = message.driver(),
          .limits = limits_from(message.limits())};
}

v1::Program to_message(const Program& program) {
  v1::Program message;
  message.set_source(program.source);
  message.set_scratch_bytes(program.scratch_bytes);
  return message;
}

Program from_message(const v1::Program& message) {
  if (message.scratch_bytes() < 0) throw InputError("a program's scratch size is negative");
  return {.source = message.source(), .scratch_bytes = message.scratch_bytes()};
}

v1::Measurement to_message(const Measurement& measurement) {
  v1::Measurement message;
  message.set_outcome(enum_to_message<v1::Outcome>(measurement.outcome));
  message.set_time_ms(measurement.time_ms);
  message.set_runs(measurement.runs);
  message.set_message(measurement.message);
  return message;
}

Measurement from_message(const v1::Measurement& message) {
  const Outcome outcome = enum_from_message(message.outcome(), Outcome::out_of_bounds, "outcome");
  const bool ok = outcome == Outcome::ok;
  if (ok && !(std::isfinite(message.time_ms()) && message.time_ms() > 0)) {
    throw InputError(fmt::format("a measured time must be positive, not {}", message.time_ms()));
  }
  return {.outcome = outcome,
          .time_ms = ok ? message.time_ms() : 0,
          .runs = message.runs(),
          .message = message.message()};
}

}  // namespace kerntune
