#include <bit>
#include <cmath>

#include "proto/fields.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"
#include "tuner/target/matrix_unit.h"

namespace kerntune {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 40;
constexpr int kMaxBlockThreads = 1 << 16;

void check_range(std::string_view field, int64_t value, int64_t low, int64_t high) {
  if (value >= low && value <= high) return;
  throw InputError(fmt::format("{} must be from {} to {}, not {}", field, low, high, value));
}

// Each check() refuses or tidies a value that has just been read. Most need neither.
void check(const auto& /*value*/) {}

void check(DeviceLimits& limits) {
  check_range("limits.vector_bytes", limits.vector_bytes, 8, 256);
  check_range("limits.vector_registers", limits.vector_registers, 1, 1024);
  check_range("limits.l1_bytes", limits.l1_bytes, 1, kMaxBytes);
  check_range("limits.l2_bytes", limits.l2_bytes, 1, kMaxBytes);
  if (!std::has_single_bit(static_cast<unsigned>(limits.vector_bytes))) {
    throw InputError("limits.vector_bytes must be a power of two");
  }
}

void check_gpu(const DeviceLimits& limits, bool shuffles) {
  check_range("limits.compute_units", limits.compute_units, 1, 1 << 16);
  check_range("limits.warp_threads", limits.warp_threads, shuffles ? kWarpThreads : 1,
              shuffles ? kWarpThreads : 1024);
  check_range("limits.block_threads", limits.block_threads, limits.warp_threads, kMaxBlockThreads);
  check_range("limits.thread_registers", limits.thread_registers, 32, 1024);
  check_range("limits.block_registers", limits.block_registers,
              int64_t{limits.warp_threads} * limits.thread_registers, 1 << 26);
  check_range("limits.shared_bytes", limits.shared_bytes, 1 << 10, 1 << 30);
  check_range("limits.grid_blocks", limits.grid_blocks, UINT16_MAX, INT32_MAX);
}

void check(Target& target) {
  const KindTraits& traits = traits_of(target.kind);
  DeviceLimits& limits = target.limits;
  check_range("a target's threads", target.threads, 1, traits.is_gpu ? 1 : kMaxThreads);
  if (traits.is_gpu) {
    check_gpu(limits, traits.has_warp_shuffles);
  } else {
    limits = {.vector_bytes = limits.vector_bytes,
              .vector_registers = limits.vector_registers,
              .l1_bytes = limits.l1_bytes,
              .l2_bytes = limits.l2_bytes,
              .features = std::max(limits.features, 0)};
  }
  if (target.kind == DeviceKind::cuda && compute_capability(target) <= 0) {
    throw InputError("a CUDA target's isa must be an architecture, such as sm_90");
  }
  if (!traits.has_tf32 && target.tf32) throw InputError("only a CUDA target has tf32");
  if (target.winograd && target.is_gpu()) throw InputError("only a CPU has Winograd's algorithm");
}

void check(GridAxis& axis) {
  check_range("a launch's blocks", axis.blocks, 1, INT32_MAX);
  check_range("a launch's threads", axis.threads, 1, kMaxBlockThreads);
  check_range("an axis's per_block", axis.per_block, 0, INT32_MAX);
}

void check(Program& program) {
  if (std::min(program.scratch_bytes, program.prepared_bytes) < 0) {
    throw InputError("a program's scratch size is negative");
  }
  for (const GpuLaunch& launch : program.launches) {
    if (launch.function.empty()) throw InputError("a launch names no function");
    GridAxis only{launch.blocks, launch.threads};
    check(only);
    check_range("a launch's shared_bytes", launch.shared_bytes, 0, 1 << 30);
    check_range("a launch's number of axes", std::ssize(launch.grid), 0, 3);
    for (const GridAxis& axis : launch.grid) {
      if (axis.per_block == 0) continue;
      check_range("an axis's scalar", axis.scalar, 0, std::ssize(program.scalars) - 1);
    }
  }
}

void check(Measurement& measured) {
  if (!measured.ok()) {
    measured.time_ms = 0;
  } else if (!(std::isfinite(measured.time_ms) && measured.time_ms > 0)) {
    throw InputError(fmt::format("a measured time must be positive, not {}", measured.time_ms));
  }
  measured.runs = std::max(0, measured.runs);
  measured.message = shown_message(measured.message);
  measured.spread = std::isfinite(measured.spread) ? std::max(0.0, measured.spread) : 0;
}

void check(KernelResult& result) {
  result.error = printable_lines(result.error);
  if (result.repeat == 0) result.repeat = 1;
}

void check(Device& device) { device.worker = printable(device.worker); }
void check(WorkerFailure& failure) { failure.message = shown_message(failure.message); }

void check(PollRequest& request) {
  if (request.worker_id.empty()) throw InputError("a worker must give its worker_id");
  request.worker_id = printable(request.worker_id);
  request.worker_name = printable(request.worker_name.substr(0, kMaxNameLength));
  request.generator = std::max(request.generator, 1);
}

}  // namespace

KERNTUNE_FIELDS(DeviceLimits, DeviceLimits, vector_bytes, vector_registers, l1_bytes, l2_bytes,
                compute_units, warp_threads, block_threads, thread_registers, block_registers,
                shared_bytes, grid_blocks, features)
KERNTUNE_FIELDS(Target, Target, kind, model, isa, threads, cache, compiler, flags, driver, limits,
                tf32, winograd)
KERNTUNE_FIELDS(GridAxis, GridAxis, blocks, threads, scalar, per_block)
KERNTUNE_FIELDS(GpuLaunch, GpuLaunch, function, blocks, threads, shared_bytes, grid, prepares)
KERNTUNE_FIELDS(Program, Program, source, scratch_bytes, launches, prepared_bytes, scalars, tiles)
KERNTUNE_FIELDS(Measurement, Measurement, outcome, time_ms, runs, message, spread)

KERNTUNE_FIELDS(Size, SizeValue, name, value)
KERNTUNE_FIELDS(KernelResult, KernelResult, index, status, error, kernel, sizes, key, target,
                schedule, config, time_ms, baseline_ms, gflops, gbps, trials, cached, stale,
                program, stored_ms, adapted_from, repeat, spread, roofline_ms, reopened, stored_for,
                generator, parameters, checked_against, parts, ranges, against_ms)
KERNTUNE_FIELDS(LookupRequest, LookupRequest, kernels, target, include_program, nearest, keys)
KERNTUNE_FIELDS(TrialRecord, TrialRecord, phase, schedule, config, measurement, stale, created)
KERNTUNE_FIELDS(Roofline, Roofline, gflops, gbps)
KERNTUNE_FIELDS(TrialList, ListTrialsResponse, target, trials, searched, roofline, elsewhere,
                exhausted)
KERNTUNE_FIELDS(Device, Device, target, index, worker)

KERNTUNE_FIELDS(Trial, Trial, id, program, kernel)
KERNTUNE_FIELDS(Batch, Batch, id, kernel, target, trials, trial_timeout_seconds, budget_seconds,
                best_ms, race, reference, may_skip, patient)
KERNTUNE_FIELDS(TrialResult, TrialResult, trial_id, measurement)
KERNTUNE_FIELDS(WorkerFailure, WorkerFailure, batch_id, message, kernel_only)
KERNTUNE_FIELDS(PollRequest, PollRequest, worker_id, worker_name, offer, device_index, active_batch,
                results, failure, leaving, generator, takes_source)
KERNTUNE_FIELDS(PollResponse, PollResponse, batch, abandon)

// The rest are shaped unlike their messages.

v1::TargetQuery to_message(const TargetQuery& value) {
  v1::TargetQuery message;
  // An exact target comes second, so it takes the selector's place.
  KERNTUNE_WRITE(value, message, selector, exact, threads, tf32, winograd);
  if (value.cache) message.set_cache(enum_to_message<v1::CacheMode>(*value.cache));
  return message;
}

TargetQuery from_message(const v1::TargetQuery& message) {
  TargetQuery value;
  KERNTUNE_READ(message, value, selector, exact, threads, tf32, winograd);
  if (value.threads != 0) check_range("threads", value.threads, 1, kMaxThreads);
  if (message.cache() != 0) value.cache = enum_from_message<CacheMode>(message.cache(), "cache");
  return value;
}

#define REQUEST_FIELDS                                                                        \
  kernels, target, time_limit_seconds, trials, trial_timeout_seconds, retune, verify, detach, \
      priority, client, against
#define SEARCH_FIELDS strategy, seed, schedule, named_space

v1::TuneRequest to_message(const TuneRequest& value) {
  v1::TuneRequest message;
  KERNTUNE_WRITE(value, message, REQUEST_FIELDS);
  KERNTUNE_WRITE(value.search, message, SEARCH_FIELDS);
  for (const auto& [knob, values] : value.search.space) {
    fields::write(values, *(*message.mutable_space())[knob].mutable_values());
  }
  return message;
}

TuneRequest from_message(const v1::TuneRequest& message) {
  TuneRequest value;
  KERNTUNE_READ(message, value, REQUEST_FIELDS);
  KERNTUNE_READ(message, value.search, SEARCH_FIELDS);
  for (const auto& [knob, list] : message.space()) {
    fields::read(list.values(), value.search.space[knob], "space");
  }
  value.client = printable(value.client);
  return value;
}

v1::LookupResponse to_message(const std::vector<KernelResult>& value) {
  v1::LookupResponse message;
  fields::write(value, *message.mutable_results());
  return message;
}

std::vector<KernelResult> from_message(const v1::LookupResponse& message) {
  std::vector<KernelResult> value;
  fields::read(message.results(), value, "results");
  return value;
}

v1::ListDevicesResponse to_message(const std::vector<Device>& value) {
  v1::ListDevicesResponse message;
  fields::write(value, *message.mutable_devices());
  return message;
}

std::vector<Device> from_message(const v1::ListDevicesResponse& message) {
  std::vector<Device> value;
  fields::read(message.devices(), value, "devices");
  return value;
}

}  // namespace kerntune
