// Finds this machine's devices.
#include <fmt/format.h>

#include <algorithm>

#include "worker/device/backend.h"
#include "worker/device/cpu_target.h"
#include "worker/device/disturbance.h"
#include "worker/device/runner_channel.h"

namespace kerntune {
namespace {

// A driver takes seconds to wake each idle GPU.
constexpr Seconds kSurveyPatience{120};

// Leaves the process that it asked in `channel`.
GpuSurvey ask_driver(DeviceKind kind, std::unique_ptr<RunnerChannel>& channel) {
  try {
    const runner::Message reply = undisturbed([&] {
      channel = std::make_unique<RunnerChannel>();
      return channel->call(runner::Kind::survey, runner::pack(kind), now() + kSurveyPatience, {});
    });
    if (reply.header.kind != runner::Kind::done) return {.notes = {reply.payload}};
    return runner::unpack<GpuSurvey>(reply.payload);
  } catch (const TrialFailure& failure) {
    return {.notes = {fmt::format("the driver failed to list its devices ({})", failure.what())}};
  } catch (const Error& error) {
    return {.notes = {error.what()}};
  }
}

void adopt_limits(const DeviceLimits& reported, DeviceLimits& limits) {
  const auto adopt = [&](auto member) {
    if (reported.*member > 0) limits.*member = reported.*member;
  };
  adopt(&DeviceLimits::l2_bytes);
  adopt(&DeviceLimits::compute_units);
  adopt(&DeviceLimits::warp_threads);
  adopt(&DeviceLimits::block_threads);
  adopt(&DeviceLimits::block_registers);
  adopt(&DeviceLimits::shared_bytes);
  adopt(&DeviceLimits::grid_blocks);
}

LocalDevice local_device(DeviceKind kind, const GpuDescription& gpu) {
  Target target = gpu.capability > 0 ? generic_cuda(gpu.capability)
                                     : generic_gpu(name_of(kind)).value_or(Target{});
  target.model = gpu.model;
  target.compiler = gpu.compiler;
  target.driver = gpu.driver;
  adopt_limits(gpu.limits, target.limits);
  if (gpu.exact_division) target.flags.emplace_back(traits_of(kind).exact_division_flag);
  if (gpu.identity == kHostIdentity) target.cache = CacheMode::warm;
  return {fmt::format("{}:{}", name_of(kind), gpu.index),
          gpu.index,
          target,
          gpu.identity,
          nullptr,
          gpu.compiler_path};
}

bool is_apart_from_host(const LocalDevice& device) { return device.identity != kHostIdentity; }

void add_devices(DeviceKind kind, DeviceSurvey& survey) {
  GpuSurvey found;
  std::unique_ptr<RunnerChannel> channel;
  if (traits_of(kind).is_gpu) {
    found = ask_driver(kind, channel);
  } else {
    try {
      survey.devices.push_back({"cpu", 0, detect_cpu_target(), kHostIdentity});
    } catch (const Error& error) {
      found.notes.emplace_back(error.what());
    }
  }
  const auto surveyor = std::make_shared<SpareRunner>(std::move(channel));
  for (const GpuDescription& gpu : found.devices) {
    LocalDevice& device = survey.devices.emplace_back(local_device(kind, gpu));
    if (is_apart_from_host(device)) device.surveyor = surveyor;
  }
  for (const std::string& note : found.notes) {
    survey.notes.push_back(fmt::format("{}: {}", name_of(kind), note));
  }
}

}  // namespace

DeviceSurvey survey_devices(std::optional<DeviceKind> only) {
  DeviceSurvey survey;
  for (const KindTraits& traits : kDeviceKinds) {
    if (only.value_or(traits.kind) == traits.kind) add_devices(traits.kind, survey);
  }
  std::stable_partition(survey.devices.begin(), survey.devices.end(), is_apart_from_host);
  return survey;
}

}  // namespace kerntune
