#include "tuner/tunable/tunable.h"

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune {

std::string name_with_sizes(const Tunable& kernel) {
  std::string name = kernel->name();
  for (const Size& size : kernel->sizes()) name += fmt::format(" {}={}", size.name, size.value);
  return name;
}

Tunable tunable_from_text(std::string_view text) {
  std::vector<Kernel> kernels = parse_kernels(text, "text");
  if (kernels.size() != 1) throw InputError("'text' must hold one kernel");
  return std::move(kernels.front());
}

}  // namespace kerntune
