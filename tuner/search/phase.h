#pragma once

#include <cstdint>
#include <string_view>

namespace kerntune {

// The steps of tuning a kernel, in order.
enum class Phase : uint8_t { baseline, search, race };

// The enumerator's spelling. Databases hold these names.
constexpr std::string_view name_of(Phase phase) {
  return phase == Phase::baseline ? "baseline" : phase == Phase::search ? "search" : "race";
}

}  // namespace kerntune
