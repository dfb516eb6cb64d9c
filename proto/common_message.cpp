#include "proto/common_message.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "proto/enum_message.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/target/matrix_unit.h"

namespace kerntune {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 40;
constexpr int kMaxBlockThreads = 1 << 16;

template <typename Integer>
Integer in_range(std::string_view field, Integer value, int64_t low, int64_t high) {
  if (value >= low && value <= high) return value;
  throw InputError(fmt::format("{} must be from {} to {}, not {}", field, low, high, value));
}

DeviceLimits limits_from(const v1::DeviceLimits& message, DeviceKind kind) {
  DeviceLimits limits{
      .vector_bytes = in_range("limits.vector_bytes", message.vector_bytes(), 8, 256),
      .vector_registers = in_range("limits.vector_registers", message.vector_registers(), 1, 1024),
      .l1_bytes = in_range("limits.l1_bytes", message.l1_bytes(), 1, kMaxBytes),
      .l2_bytes = in_range("limits.l2_bytes", message.l2_bytes(), 1, kMaxBytes)};
  if (!std::has_single_bit(static_cast<unsigned>(limits.vector_bytes))) {
    throw InputError("limits.vector_bytes must be a power of two");
  }
  if (kind == DeviceKind::cpu) return limits;

  const bool shuffles = traits_of(kind).has_warp_shuffles;
  limits.compute_units = in_range("limits.compute_units", message.compute_units(), 1, 1 << 16);
  limits.warp_threads = in_range("limits.warp_threads", message.warp_threads(),
                                 shuffles ? kWarpThreads : 1, shuffles ? kWarpThreads : 1024);
  limits.block_threads = in_range("limits.block_threads", message.block_threads(),
                                  limits.warp_threads, kMaxBlockThreads);
  limits.thread_registers =
      in_range("limits.thread_registers", message.thread_registers(), 32, 1024);
  limits.block_registers =
      in_range("limits.block_registers", message.block_registers(),
               int64_t{limits.warp_threads} * limits.thread_registers, 1 << 26);
  limits.shared_bytes = in_range("limits.shared_bytes", message.shared_bytes(), 1 << 10, 1 << 30);
  limits.grid_blocks = in_range("limits.grid_blocks", message.grid_blocks(), UINT16_MAX, INT32_MAX);
  return limits;
}

void write_limits(const DeviceLimits& limits, v1::DeviceLimits& message) {
  message.set_vector_bytes(limits.vector_bytes);
  message.set_vector_registers(limits.vector_registers);
  message.set_l1_bytes(limits.l1_bytes);
  message.set_l2_bytes(limits.l2_bytes);
  message.set_compute_units(limits.compute_units);
  message.set_warp_threads(limits.warp_threads);
  message.set_block_threads(limits.block_threads);
  message.set_thread_registers(limits.thread_registers);
  message.set_block_registers(limits.block_registers);
  message.set_shared_bytes(limits.shared_bytes);
  message.set_grid_blocks(limits.grid_blocks);
}

template <typename Message>
GridAxis axis_from(const Message& message) {
  return {.blocks = in_range("a launch's blocks", message.blocks(), 1, INT32_MAX),
          .threads = in_range("a launch's threads", message.threads(), 1, kMaxBlockThreads)};
}

GpuLaunch launch_from(const v1::GpuLaunch& message, int scalars) {
  if (message.function().empty()) throw InputError("a launch names no function");
  const GridAxis only = axis_from(message);
  GpuLaunch launch{message.function(),
                   only.blocks,
                   only.threads,
                   in_range("a launch's shared_bytes", message.shared_bytes(), 0, 1 << 30),
                   {},
                   message.prepares()};
  in_range("a launch's number of axes", message.grid_size(), 0, 3);
  for (const v1::GridAxis& given : message.grid()) {
    GridAxis& axis = launch.grid.emplace_back(axis_from(given));
    axis.per_block = in_range("an axis's per_block", given.per_block(), 0, INT32_MAX);
    if (axis.per_block > 0)
      axis.scalar = in_range("an axis's scalar", given.scalar(), 0, scalars - 1);
  }
  return launch;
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
  write_limits(target.limits, *message.mutable_limits());
  message.set_tf32(target.tf32);
  return message;
}

Target from_message(const v1::Target& message) {
  const DeviceKind kind =
      enum_from_message(message.kind(), kDeviceKinds.back().kind, "device kind");
  const int most_threads = kind == DeviceKind::cpu ? kMaxThreads : 1;
  Target target{.kind = kind,
                .model = message.model(),
                .isa = message.isa(),
                .threads = in_range("a target's threads", message.threads(), 1, most_threads),
                .cache = from_message(message.cache()),
                .compiler = message.compiler(),
                .flags = {message.flags().begin(), message.flags().end()},
                .driver = message.driver(),
                .limits = limits_from(message.limits(), kind),
                .tf32 = message.tf32()};
  if (kind == DeviceKind::cuda && compute_capability(target) <= 0) {
    throw InputError("a CUDA target's isa must be an architecture, such as sm_90");
  }
  if (!traits_of(kind).has_tf32 && target.tf32) throw InputError("only a CUDA target has tf32");
  return target;
}

v1::Program to_message(const Program& program) {
  v1::Program message;
  message.set_source(program.source);
  message.set_scratch_bytes(program.scratch_bytes);
  for (const GpuLaunch& launch : program.launches) {
    v1::GpuLaunch& added = *message.add_launches();
    added.set_function(launch.function);
    added.set_blocks(launch.blocks);
    added.set_threads(launch.threads);
    added.set_shared_bytes(launch.shared_bytes);
    added.set_prepares(launch.prepares);
    for (const auto& [blocks, threads, scalar, per_block] : launch.grid) {
      v1::GridAxis& axis = *added.add_grid();
      axis.set_blocks(blocks);
      axis.set_threads(threads);
      axis.set_scalar(scalar);
      axis.set_per_block(per_block);
    }
  }
  message.set_prepared_bytes(program.prepared_bytes);
  message.mutable_scalars()->Add(program.scalars.begin(), program.scalars.end());
  return message;
}

Program from_message(const v1::Program& message) {
  if (std::min(message.scratch_bytes(), message.prepared_bytes()) < 0) {
    throw InputError("a program's scratch size is negative");
  }
  Program program{.source = message.source(),
                  .scratch_bytes = message.scratch_bytes(),
                  .prepared_bytes = message.prepared_bytes(),
                  .scalars = {message.scalars().begin(), message.scalars().end()}};
  for (const v1::GpuLaunch& launch : message.launches()) {
    program.launches.push_back(launch_from(launch, message.scalars_size()));
  }
  return program;
}

v1::Measurement to_message(const Measurement& measurement) {
  v1::Measurement message;
  message.set_outcome(enum_to_message<v1::Outcome>(measurement.outcome));
  message.set_time_ms(measurement.time_ms);
  message.set_runs(measurement.runs);
  message.set_spread(measurement.spread);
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
          .runs = std::max(0, message.runs()),
          .message = shown_message(message.message()),
          .spread = std::isfinite(message.spread()) ? std::max(0.0, message.spread()) : 0};
}

}  // namespace kerntune
