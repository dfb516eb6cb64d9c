// Chooses epilogues and groups with no measurement, by the traffic that they save.
#pragma once

#include <vector>

#include "tuner/fusion/fusion.h"
#include "tuner/target/target.h"

namespace kerntune {

// Fusions that are expected to beat `plain`, best first. They may need too much of a GPU's memory.
std::vector<Fusion> heuristic_fusions(const Pipeline& pipeline, const Fusion& plain,
                                      const Target& target);

}  // namespace kerntune
