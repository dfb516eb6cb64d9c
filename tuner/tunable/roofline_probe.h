#pragma once

#include <vector>

#include "tuner/tunable/tunable.h"

namespace kerntune {

// A kernel whose best time gives one of a target's peaks. It is an ordinary formula, so any back
// end can run it.
struct RooflineProbe {
  Tunable kernel;
  KnobChoices space;
  int64_t bytes = 0;  // That it reads, or 0 if it measures arithmetic.
};

std::vector<RooflineProbe> roofline_probes(const Target& target);

}  // namespace kerntune
