// Chooses among the rewrites of a formula, with no measurement.
#pragma once

#include <vector>

#include "tuner/pipeline/pipeline.h"
#include "tuner/target/target.h"

namespace kerntune {

// The first is the one to search. Each of the others is worth one trial.
std::vector<Variant> heuristic_variants(const Kernel& kernel, const Target& target);

}  // namespace kerntune
