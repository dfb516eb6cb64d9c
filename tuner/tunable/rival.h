// The kernel that another is raced against, such as the one that an edit replaces.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/tunable/tunable.h"

namespace kerntune {

struct Rival {
  Tunable kernel;              // Whose winner runs.
  Tunable timed;               // With any run-time sizes fixed at those of the race.
  std::vector<int64_t> sizes;  // Their values.
};

// Of these kernels' parts, the one that takes the sizes at which `kernel` is timed.
std::optional<Rival> rival_among(std::span<const Tunable> others, const Tunable& kernel);

}  // namespace kerntune
