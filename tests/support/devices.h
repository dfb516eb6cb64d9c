#pragma once

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "worker/device/backend.h"

namespace kerntune {

// "cuda:0", a bare kind for its best device, or empty for the best of all.
inline LocalDevice find_device(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find(':'));
  std::optional<DeviceKind> only;
  for (const KindTraits& traits : kDeviceKinds) {
    if (prefix == traits.name) only = traits.kind;
  }
  const DeviceSurvey survey = survey_devices(only);
  std::vector<std::string> offered;
  for (const LocalDevice& device : survey.devices) {
    if (name.empty() || device.name == name || (only && prefix == name)) return device;
    offered.push_back(device.name);
  }
  throw InputError(fmt::format(
      "there is no device '{}' here; {}", name,
      offered.empty() ? fmt::to_string(fmt::join(survey.notes, "; "))
                      : fmt::format("this machine offers: {}", fmt::join(offered, ", "))));
}

inline std::unique_ptr<Backend> open_backend(std::string_view name) {
  return open_backend(find_device(name));
}

}  // namespace kerntune
