#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tuner/target/target.h"

namespace kerntune {

// What `--device` holds: a kind, optionally narrowed by an index ("cuda:0"), an instruction set
// ("cuda:sm_90") or part of a model's name ("cpu:EPYC"). Case is ignored. Empty matches any device.
class DeviceSelector {
 public:
  // Throws InputError for an unknown kind.
  explicit DeviceSelector(std::string_view text);

  // `index` is the device's position among those of its kind on its machine.
  bool matches(const Target& target, int index) const;

  // Empty if any kind matches.
  std::optional<DeviceKind> kind() const { return kind_; }
  // What follows the colon, in lower case.
  const std::string& qualifier() const { return qualifier_; }

 private:
  std::optional<DeviceKind> kind_;
  std::string qualifier_;
};

}  // namespace kerntune
