#include "client/cli/arguments/device_options.h"

#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "server/cache/device_selector.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

DeviceKind kind_of_file(const std::string& output) {
  const std::filesystem::path suffix = std::filesystem::path(output).extension();
  if (suffix == ".c" || suffix == ".so") return DeviceKind::cpu;
  if (suffix == ".cu") return DeviceKind::cuda;
  if (suffix == ".cl") return DeviceKind::opencl;
  throw InputError(fmt::format(
      "-o takes a .c, .so, .cu or .cl file, or - for standard output, not '{}'", output));
}

}  // namespace

void settle_device(Options& options) {
  std::string chosen_by = "--device " + options.device;
  const auto require = [&](DeviceKind kind, const std::string& option) {
    if (options.device.empty()) {
      options.device = name_of(kind);
      chosen_by = option;
    }
    if (DeviceSelector(options.device).kind() == kind) return;
    throw InputError(fmt::format("{} is for a {} device, so it cannot go with {}", option,
                                 name_of(kind), chosen_by));
  };
  if (!options.output.empty() && options.output != "-") {
    require(kind_of_file(options.output), "-o " + options.output);
  }
  if (options.tf32) require(DeviceKind::cuda, "--tf32");
  if (options.threads == 0) return;
  if (options.device.empty()) options.device = name_of(DeviceKind::cpu);
  if (DeviceSelector(options.device).kind() != DeviceKind::cpu) {
    std::cerr << fmt::format("warning: --threads applies only to a CPU, and is ignored for {}\n",
                             options.device);
    options.threads = 0;
  }
}

}  // namespace kerntune::cli
