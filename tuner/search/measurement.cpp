#include "tuner/search/measurement.h"

#include <algorithm>
#include <array>

namespace kerntune {
namespace {

constexpr std::array<std::string_view, 8> kOutcomeNames{
    "ok",    "too_slow",     "timeout",    "compile_error",
    "crash", "wrong_result", "incomplete", "out_of_bounds"};

}  // namespace

std::string_view name_of(Outcome outcome) { return kOutcomeNames[static_cast<size_t>(outcome)]; }

std::optional<Outcome> outcome_named(std::string_view name) {
  const auto* found = std::ranges::find(kOutcomeNames, name);
  if (found == kOutcomeNames.end()) return std::nullopt;
  return static_cast<Outcome>(found - kOutcomeNames.begin());
}

}  // namespace kerntune
