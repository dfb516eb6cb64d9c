#include "client/cli/local_target.h"

#include <fmt/format.h>

#include <optional>

#include "server/device_selector.h"
#include "tuner/base/error.h"
#include "worker/device/cpu_target.h"

namespace kerntune::cli {
namespace {

// The typical CPU with the instruction set that `device` names, if it names one.
std::optional<Target> typical_cpu(const std::string& device) {
  for (const std::string_view isa : cpu_isas()) {
    const Target described{.isa = std::string(isa)};
    if (DeviceSelector(device).matches(described, /*index=*/-1)) return generic_cpu(isa);
  }
  return std::nullopt;
}

}  // namespace

bool is_local_device(const std::string& device) {
  return DeviceSelector(device).matches(host_cpu(), 0);
}

Target local_device(const std::string& device) {
  Target host = detect_cpu_target();
  if (DeviceSelector(device).matches(host, 0)) return host;
  const std::optional<Target> typical = typical_cpu(device);
  throw InputError(
      fmt::format("--device {} does not match this machine's {}{}", device, describe(host),
                  typical && host_supports(typical->isa)
                      ? fmt::format("; set KERNTUNE_CPU_ISA={} to narrow it", typical->isa)
                      : ""));
}

Target untimed_target(const Options& options) {
  std::optional<Target> target =
      is_local_device(options.device) ? host_cpu() : typical_cpu(options.device);
  if (!target) {
    throw InputError(fmt::format("--device {} is neither this machine's CPU nor one of cpu:{}",
                                 options.device, fmt::join(cpu_isas(), ", cpu:")));
  }
  target->threads = options.threads > 0 ? options.threads : usable_cores();
  target->cache = options.cache.value_or(target->cache);
  return *target;
}

}  // namespace kerntune::cli
