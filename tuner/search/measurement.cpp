#include "tuner/search/measurement.h"

#include <array>

namespace kerntune {
namespace {

constexpr std::array<std::string_view, 8> kOutcomeNames{
    "ok",    "too_slow",     "timeout",    "compile_error",
    "crash", "wrong_result", "incomplete", "out_of_bounds"};

}  // namespace

std::string_view name_of(Outcome outcome) { return kOutcomeNames[static_cast<size_t>(outcome)]; }

}  // namespace kerntune
