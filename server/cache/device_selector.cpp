#include "server/cache/device_selector.h"

#include <fmt/format.h>

#include <cctype>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// A longer number is part of a model's name, as in "cuda:4090".
bool is_index(const std::string& qualifier) {
  return qualifier.size() <= 2 && qualifier.find_first_not_of("0123456789") == std::string::npos;
}

}  // namespace

DeviceSelector::DeviceSelector(std::string_view text) {
  if (text.empty()) return;
  const size_t colon = text.find(':');
  const std::string kind = lower_case(text.substr(0, colon));
  for (const KindTraits& known : kDeviceKinds) {
    if (known.name == kind) kind_ = known.kind;
  }
  if (!kind_) {
    throw InputError(fmt::format(
        "unknown device '{}'; use cpu, cuda or opencl, optionally narrowed as in cuda:0", text));
  }
  if (colon != std::string_view::npos) qualifier_ = lower_case(text.substr(colon + 1));
}

bool DeviceSelector::matches(const Target& target, int index) const {
  if (kind_ && *kind_ != target.kind) return false;
  if (qualifier_.empty()) return true;
  if (is_index(qualifier_)) return std::stoi(qualifier_) == index;
  return lower_case(target.isa) == qualifier_ ||
         lower_case(target.model).find(qualifier_) != std::string::npos;
}

}  // namespace kerntune
