#include "proto/tuner_message.h"

#include <fmt/format.h>

#include "proto/common_message.h"
#include "proto/enum_message.h"
#include "proto/kernel_message.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"

namespace kerntune {
namespace {

using KernelMessages = google::protobuf::RepeatedPtrField<v1::Kernel>;

void write_kernels(const std::vector<Tunable>& kernels, KernelMessages& messages) {
  for (const Tunable& kernel : kernels) *messages.Add() = to_message(kernel);
}

std::vector<Tunable> read_kernels(const KernelMessages& messages) {
  std::vector<Tunable> kernels;
  kernels.reserve(messages.size());
  for (const v1::Kernel& message : messages) {
    try {
      kernels.push_back(from_message(message));
    } catch (const InputError& error) {
      throw InputError(fmt::format("kernels[{}]: {}", kernels.size(), error.what()));
    }
  }
  return kernels;
}

}  // namespace

v1::TargetQuery to_message(const TargetQuery& query) {
  v1::TargetQuery message;
  if (query.exact) {
    *message.mutable_exact() = to_message(*query.exact);
  } else {
    message.set_selector(query.selector);
  }
  message.set_threads(query.threads);
  if (query.cache) message.set_cache(to_message(*query.cache));
  message.set_tf32(query.tf32);
  return message;
}

TargetQuery from_message(const v1::TargetQuery& message) {
  if (message.threads() < 0 || message.threads() > kMaxThreads) {
    throw InputError(
        fmt::format("threads must be from 1 to {}, not {}", kMaxThreads, message.threads()));
  }
  TargetQuery query{
      .selector = message.selector(), .threads = message.threads(), .tf32 = message.tf32()};
  if (message.has_exact()) query.exact = from_message(message.exact());
  if (message.cache() != v1::CACHE_MODE_UNSPECIFIED) query.cache = from_message(message.cache());
  return query;
}

v1::TuneRequest to_message(const TuneRequest& request) {
  v1::TuneRequest message;
  write_kernels(request.kernels, *message.mutable_kernels());
  *message.mutable_target() = to_message(request.target);
  message.set_time_limit_seconds(request.time_limit_seconds);
  message.set_trials(request.trials);
  message.set_trial_timeout_seconds(request.trial_timeout_seconds);
  message.set_strategy(request.search.strategy);
  message.set_seed(request.search.seed);
  for (const auto& [knob, values] : request.search.space) {
    (*message.mutable_space())[knob].mutable_values()->Add(values.begin(), values.end());
  }
  message.set_schedule(request.search.schedule);
  message.set_named_space(request.search.named_space);
  message.set_retune(request.retune);
  message.set_verify(request.verify);
  message.set_detach(request.detach);
  message.set_priority(request.priority);
  message.set_client(request.client);
  return message;
}

TuneRequest from_message(const v1::TuneRequest& message) {
  TuneRequest request{.kernels = read_kernels(message.kernels()),
                      .target = from_message(message.target()),
                      .time_limit_seconds = message.time_limit_seconds(),
                      .trials = message.trials(),
                      .trial_timeout_seconds = message.trial_timeout_seconds(),
                      .retune = message.retune(),
                      .verify = message.verify(),
                      .detach = message.detach(),
                      .priority = message.priority(),
                      .client = printable(message.client())};
  request.search.strategy = message.strategy();
  request.search.seed = message.seed();
  for (const auto& [knob, list] : message.space()) {
    request.search.space[knob].assign(list.values().begin(), list.values().end());
  }
  request.search.schedule = message.schedule();
  request.search.named_space = message.named_space();
  return request;
}

v1::KernelResult to_message(const KernelResult& result) {
  v1::KernelResult message;
  message.set_index(result.index);
  message.set_status(enum_to_message<v1::KernelResult::Status>(result.status));
  message.set_error(result.error);
  message.set_kernel(result.kernel);
  for (const Size& size : result.sizes) {
    v1::SizeValue& added = *message.add_sizes();
    added.set_name(size.name);
    added.set_value(size.value);
  }
  message.set_key(result.key);
  if (result.target) *message.mutable_target() = to_message(*result.target);
  message.set_schedule(result.schedule);
  message.mutable_config()->insert(result.config.begin(), result.config.end());
  message.set_time_ms(result.time_ms);
  message.set_baseline_ms(result.baseline_ms);
  message.set_gflops(result.gflops);
  message.set_gbps(result.gbps);
  message.set_trials(result.trials);
  message.set_cached(result.cached);
  message.set_stale(result.stale);
  if (result.program) *message.mutable_program() = to_message(*result.program);
  message.set_spread(result.spread);
  message.set_roofline_ms(result.roofline_ms);
  message.set_stored_ms(result.stored_ms);
  message.set_adapted_from(result.adapted_from);
  message.set_reopened(result.reopened);
  message.set_generator(result.generator);
  for (const Target& other : result.stored_for) *message.add_stored_for() = to_message(other);
  if (result.repeat != 1) message.set_repeat(result.repeat);
  return message;
}

KernelResult from_message(const v1::KernelResult& message) {
  KernelResult result{.index = message.index(),
                      .status = enum_from_message(message.status(), ResultStatus::failed, "status"),
                      .error = printable_lines(message.error()),
                      .kernel = message.kernel(),
                      .key = message.key(),
                      .schedule = message.schedule(),
                      .config = {message.config().begin(), message.config().end()},
                      .time_ms = message.time_ms(),
                      .baseline_ms = message.baseline_ms(),
                      .gflops = message.gflops(),
                      .gbps = message.gbps(),
                      .trials = message.trials(),
                      .cached = message.cached(),
                      .stale = message.stale(),
                      .stored_ms = message.stored_ms(),
                      .adapted_from = message.adapted_from(),
                      .spread = message.spread(),
                      .repeat = message.repeat() == 0 ? 1 : message.repeat(),
                      .roofline_ms = message.roofline_ms(),
                      .reopened = message.reopened(),
                      .generator = message.generator()};
  for (const v1::Target& other : message.stored_for()) {
    result.stored_for.push_back(from_message(other));
  }
  for (const v1::SizeValue& size : message.sizes()) {
    result.sizes.push_back({size.name(), size.value()});
  }
  if (message.has_target()) result.target = from_message(message.target());
  if (message.has_program()) result.program = from_message(message.program());
  return result;
}

v1::Device to_message(const Device& device) {
  v1::Device message;
  *message.mutable_target() = to_message(device.target);
  message.set_index(device.index);
  message.set_worker(device.worker);
  return message;
}

Device from_message(const v1::Device& message) {
  return {from_message(message.target()), message.index(), printable(message.worker())};
}

v1::LookupRequest to_message(const LookupRequest& request) {
  v1::LookupRequest message;
  write_kernels(request.kernels, *message.mutable_kernels());
  *message.mutable_target() = to_message(request.target);
  message.set_include_program(request.include_program);
  message.set_nearest(request.nearest);
  message.mutable_keys()->Add(request.keys.begin(), request.keys.end());
  return message;
}

LookupRequest from_message(const v1::LookupRequest& message) {
  return {.kernels = read_kernels(message.kernels()),
          .target = from_message(message.target()),
          .include_program = message.include_program(),
          .nearest = message.nearest(),
          .keys = {message.keys().begin(), message.keys().end()}};
}

v1::LookupResponse to_message(const std::vector<KernelResult>& results) {
  v1::LookupResponse message;
  for (const KernelResult& result : results) *message.add_results() = to_message(result);
  return message;
}

std::vector<KernelResult> from_message(const v1::LookupResponse& message) {
  std::vector<KernelResult> results;
  results.reserve(message.results_size());
  for (const v1::KernelResult& result : message.results()) results.push_back(from_message(result));
  return results;
}

v1::ListTrialsResponse to_message(const TrialList& list) {
  v1::ListTrialsResponse message;
  message.set_searched(list.searched);
  message.set_exhausted(list.exhausted);
  if (list.target) *message.mutable_target() = to_message(*list.target);
  for (const TrialRecord& trial : list.trials) {
    v1::TrialRecord& added = *message.add_trials();
    added.set_phase(enum_to_message<v1::Phase>(trial.phase));
    added.set_schedule(trial.schedule);
    added.mutable_config()->insert(trial.config.begin(), trial.config.end());
    *added.mutable_measurement() = to_message(trial.measurement);
    added.set_stale(trial.stale);
    added.set_created(trial.created);
  }
  v1::Roofline& roofline = *message.mutable_roofline();
  roofline.set_gflops(list.roofline.gflops);
  roofline.mutable_gbps()->insert(list.roofline.gbps.begin(), list.roofline.gbps.end());
  for (const KernelResult& result : list.elsewhere) *message.add_elsewhere() = to_message(result);
  return message;
}

TrialList from_message(const v1::ListTrialsResponse& message) {
  TrialList list{.searched = message.searched(), .exhausted = message.exhausted()};
  if (message.has_target()) list.target = from_message(message.target());
  for (const v1::TrialRecord& trial : message.trials()) {
    list.trials.push_back({.phase = enum_from_message(trial.phase(), Phase::race, "phase"),
                           .schedule = trial.schedule(),
                           .config = {trial.config().begin(), trial.config().end()},
                           .measurement = from_message(trial.measurement()),
                           .stale = trial.stale(),
                           .created = trial.created()});
  }
  const v1::Roofline& roofline = message.roofline();
  list.roofline = {roofline.gflops(), {roofline.gbps().begin(), roofline.gbps().end()}};
  for (const v1::KernelResult& result : message.elsewhere()) {
    list.elsewhere.push_back(from_message(result));
  }
  return list;
}

v1::ListDevicesResponse to_message(const std::vector<Device>& devices) {
  v1::ListDevicesResponse message;
  for (const Device& device : devices) *message.add_devices() = to_message(device);
  return message;
}

std::vector<Device> from_message(const v1::ListDevicesResponse& message) {
  std::vector<Device> devices;
  devices.reserve(message.devices_size());
  for (const v1::Device& device : message.devices()) devices.push_back(from_message(device));
  return devices;
}

}  // namespace kerntune
