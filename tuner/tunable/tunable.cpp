#include "tuner/tunable/tunable.h"

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/source.h"

namespace kerntune {

std::string name_with_sizes(const Tunable& kernel) {
  std::string name = kernel->name();
  for (const Size& size : kernel->sizes()) name += fmt::format(" {}={}", size.name, size.value);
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
