#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tuner/target/target.h"

namespace kerntune {

// What `--device` holds: a kind, optionally narrowed by an index ("cpu:0"), an instruction set
// ("cpu:avx2") or part of a model's name ("cpu:EPYC"). Case is ignored. Empty matches any device.
class DeviceSelector {
 public:
  // Throws InputError for an unknown kind.
  explicit DeviceSelector(std::string_view text);

  // `index` is the device's position among those of its kind on its machine.
  bool matches(const Target& target, int index) const;

 private:
  std::optional<DeviceKind> kind_;
  std::string qualifier_;  // In lower case.
};

}  // namespace kerntune
