#include "client/cli/connection/local_target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <mutex>
#include <optional>

#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "worker/device/cpu_target.h"
#include "worker/gpu/gpu.h"

namespace kerntune::cli {
namespace {

constexpr int kOldestCapability = 50;
constexpr int kNewestCapability = 199;

bool is_host(const LocalDevice& device) { return device.identity == kHostIdentity; }

std::vector<Target> built_in_targets() {
  std::vector<Target> targets;
  for (const std::string_view isa : cpu_isas()) targets.push_back(generic_cpu(isa).value());
  for (const std::string_view isa : gpu_isas()) targets.push_back(generic_gpu(isa).value());
  return targets;
}

std::optional<Target> built_in_target(const DeviceSelector& selector) {
  for (const Target& target : built_in_targets()) {
    if (selector.matches(target, /*index=*/-1)) return target;
  }
  const int capability = compute_capability(
      {.kind = selector.kind().value_or(DeviceKind::cpu), .isa = selector.qualifier()});
  if (capability < kOldestCapability || capability > kNewestCapability) return std::nullopt;
  const Target target = generic_cuda(capability);
  return target.isa == selector.qualifier() ? std::optional(target) : std::nullopt;
}

// Whether the kernel has a driver for any GPU. Without one, OpenCL can offer only the CPU, and
// would take 60 ms to say so.
bool has_gpu_device_file() {
  constexpr std::array kDeviceFiles{"/dev/dri", "/dev/kfd",   "/dev/nvidiactl",
                                    "/dev/dxg", "/dev/mali0", "/dev/kgsl-3d0"};
  return std::ranges::any_of(kDeviceFiles,
                             [](const char* file) { return access(file, F_OK) == 0; });
}

// Whoever has installed a driver would not expect to be given another device.
void warn_of_unusable_driver(const DeviceSurvey& cuda) {
  static std::once_flag once;
  for (const std::string& note : cuda.notes) {
    if (note.starts_with("cuda: no driver")) continue;
    std::call_once(once, [&] { std::cerr << "warning: " << note << '\n'; });
  }
}

// The devices of the selector's kind, or else of the best kind. The CPU is left without its
// compiler, which only timing needs.
DeviceSurvey survey_for(const DeviceSelector& selector) {
  if (!selector.kind()) {
    DeviceSurvey gpus = survey_devices(DeviceKind::cuda);
    warn_of_unusable_driver(gpus);
    if (gpus.devices.empty() && has_gpu_device_file()) gpus = survey_devices(DeviceKind::opencl);
    if (!gpus.devices.empty() && !is_host(gpus.devices.front())) return gpus;
  } else if (selector.kind() != DeviceKind::cpu) {
    return survey_devices(selector.kind());
  }
  return {.devices = {{.name = "cpu", .target = host_cpu(), .identity = kHostIdentity}}};
}

std::vector<LocalDevice> matches_of(const DeviceSelector& selector, const DeviceSurvey& survey) {
  std::vector<LocalDevice> matches;
  for (const LocalDevice& device : survey.devices) {
    if (!selector.matches(device.target, device.index)) continue;
    if (!matches.empty() && is_host(device)) continue;
    matches.push_back(device);
  }
  return matches;
}

std::string why_unmatched(const std::string& device, const DeviceSurvey& survey) {
  if (survey.devices.empty()) {
    return fmt::format("--device {} is not on this machine\n{}", device,
                       fmt::join(survey.notes, "\n"));
  }
  std::string text = fmt::format("--device {} does not match what this machine has", device);
  for (const LocalDevice& local : survey.devices) {
    text += fmt::format("\n{} is {}, {}", local.name, local.target.model, local.target.isa);
  }
  const std::optional<Target> typical = built_in_target(DeviceSelector(device));
  if (typical && host_supports(typical->isa)) {
    text += fmt::format("; set KERNTUNE_CPU_ISA={} to narrow it", typical->isa);
  }
  return text;
}

std::string built_in_names(std::optional<DeviceKind> kind) {
  std::vector<std::string> names;
  for (const Target& target : built_in_targets()) {
    if (target.kind != kind) continue;
    const bool has_isas = target.kind != DeviceKind::opencl;
    names.push_back(
        fmt::format("{}:{}", name_of(target.kind), has_isas ? target.isa : target.model));
  }
  if (kind == DeviceKind::cuda) names.emplace_back("any other cuda:sm_NN");
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

bool is_local_device(const std::string& device) {
  const DeviceSelector selector(device);
  return !selector.kind() || !matches_of(selector, survey_for(selector)).empty();
}

std::vector<LocalDevice> local_devices(const std::string& device, const std::string& hint) {
  const DeviceSelector selector(device);
  const DeviceSurvey survey = survey_for(selector);
  std::vector<LocalDevice> matches = matches_of(selector, survey);
  if (matches.empty()) throw InputError(why_unmatched(device, survey) + "\n" + hint);
  Target& best = matches.front().target;
  if (!best.is_gpu()) best = detect_cpu_target();
  return matches;
}

Target untimed_target(const TargetOptions& options) {
  const DeviceSelector selector(options.device);
  const std::vector<LocalDevice> matches = matches_of(selector, survey_for(selector));
  std::optional<Target> target = matches.empty() ? built_in_target(selector) : matches[0].target;
  if (!target) {
    throw InputError(fmt::format("--device {} is neither on this machine nor one of {}",
                                 options.device, built_in_names(selector.kind())));
  }
  if (!target->is_gpu()) target->threads = options.threads > 0 ? options.threads : usable_cores();
  target->cache = options.cache.value_or(target->cache);
  target->tf32 = options.tf32;
  target->winograd = options.winograd;
  return *target;
}

}  // namespace kerntune::cli
