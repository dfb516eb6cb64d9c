#include "tuner/tunable/tunable.h"

#include <fmt/format.h>

#include <sstream>

#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/source.h"

namespace kerntune {

std::vector<KernelPart> TunableKind::parts() const { return {}; }

std::vector<KernelPart> parts_or_whole(const Tunable& kernel) {
  std::vector<KernelPart> parts = kernel->parts();
  if (parts.empty()) parts.push_back({kernel, ""});
  return parts;
}

std::string joined_schedules(const std::vector<std::string>& ranges,
                             const std::vector<std::string>& schedules) {
  std::string text;
  for (size_t i = 0; i < ranges.size(); ++i)
    text += fmt::format("{}{} -> {}", i == 0 ? "" : " | ", ranges[i], schedules[i]);
  return text;
}

std::string schedule_for(const KernelPart& part, std::string_view text) {
  if (part.ranges.empty() || text.find("->") == std::string_view::npos) return std::string(text);
  std::istringstream shares{std::string(text)};
  for (std::string share; std::getline(shares, share, '|');) {
    const size_t arrow = share.find("->");
    std::string ranges = share.substr(0, arrow);
    std::erase_if(ranges, [](char c) { return c <= ' '; });
    if (arrow != std::string::npos && ranges == part.ranges) return share.substr(arrow + 2);
  }
  throw InputError(fmt::format("the schedule of kernel {} has no part '{} -> ...'",
                               part.kernel->name(), part.ranges));
}

std::string name_with_sizes(const Tunable& kernel) {
  std::string name = kernel->name();
  for (const Size& size : kernel->sizes()) name += fmt::format(" {}={}", size.name, size.value);
  for (const auto& [size, range, likely] : kernel->formula().run_time_sizes)
    name += fmt::format(" {}={}..{}", size, range.low, range.high);
  return name;
}

std::optional<DeviceKind> device_of_sources(const std::vector<Tunable>& kernels) {
  const Tunable* first = nullptr;
  for (const Tunable& kernel : kernels) {
    if (!kernel->device()) continue;
    if (first == nullptr) first = &kernel;
    if (kernel->device() == (*first)->device()) continue;
    throw InputError(
        fmt::format("{} and {} are for different kinds of device, so take them in turn",
                    (*first)->name(), kernel->name()));
  }
  return first != nullptr ? (*first)->device() : std::nullopt;
}

Tunable tunable_from_text(std::string_view text) {
  if (text.starts_with('{')) return source_from_text(text);
  std::vector<Kernel> kernels = parse_kernels(text, "text");
  if (kernels.size() != 1) throw InputError("'text' must hold one kernel");
  return std::move(kernels.front());
}

}  // namespace kerntune
