#include "tuner/source/source_kernel.h"

#include <algorithm>

namespace kerntune {

DeviceKind SourceKernel::device() const {
  if (language == Language::cuda) return DeviceKind::cuda;
  return language == Language::opencl ? DeviceKind::opencl : DeviceKind::cpu;
}

std::string SourceKernel::name() const { return function.substr(0, function.find_first_of(" <")); }

std::vector<Size> SourceKernel::sizes() const {
  std::vector<Size> all = formula ? formula->sizes : std::vector<Size>{};
  for (size_t i = 0; i < problem_size.size(); ++i) {
    if (std::ranges::count(all, kAxisNames[i], &Size::name) > 0) continue;
    all.push_back({std::string(kAxisNames[i]), problem_size[i]});
  }
  return all;
}

CheckedAgainst SourceKernel::checked_against() const {
  if (formula) return CheckedAgainst::formula;
  const auto lacks_answer = [](const SourceArgument& one) { return one.tolerance && !one.answer; };
  return std::ranges::any_of(arguments, lacks_answer) ? CheckedAgainst::default_configuration
                                                      : CheckedAgainst::answers;
}

python::Items SourceKernel::values_at(const Configuration& configuration) const {
  python::Items values(parameters.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = parameters[i].values[configuration[i]];
  return values;
}

std::string spelling_of(const python::Object& value) {
  return value.is_integer() ? std::to_string(value.integer()) : python::to_text(value);
}

}  // namespace kerntune
