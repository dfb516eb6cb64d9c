// What one configuration of a source kernel comes to: its text, its macros and its launch.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/source/source_kernel.h"

namespace kerntune {

// Such as `TILE=16 TYPE="unsigned int"`. It serves as the configuration's schedule.
std::string configuration_text(const SourceKernel& kernel, const Configuration& configuration);
// The values in such a text, by name. They may be in any order, and have commas between them.
std::map<std::string, std::string> settings_in(std::string_view text);
// Throws InputError unless the text gives each parameter one of its values. It may leave out those
// that have only one.
Configuration parse_configuration(const SourceKernel& kernel, std::string_view text);

struct SourceLaunch {
  std::array<int64_t, 3> blocks{};
  std::array<int64_t, 3> threads{};
  int64_t shared_bytes = 0;
  std::vector<uint64_t> local_bytes{};  // Of each local argument.
};

// The functions below throw InputError if an expression fails.
SourceLaunch launch_of(const SourceKernel& kernel, const Configuration& configuration);
SourceLaunch launch_of(const SourceKernel& kernel, const Configuration& configuration,
                       python::Steps& steps);
// Empty if the device can make the launch.
std::string why_unlaunchable(const SourceLaunch& launch, const Target& target);

std::string function_of(const SourceKernel& kernel, const Configuration& configuration);
// The defines, then the source.
std::string source_of(const SourceKernel& kernel, const Configuration& configuration);
// The defines, and macros for the launch, to be included ahead of the source.
std::string header_of(const SourceKernel& kernel, const Configuration& configuration);

}  // namespace kerntune
