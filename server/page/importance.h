// Which of a kernel's knobs or parameters mattered, by its trials.
#pragma once

#include <string>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune::page {

struct Importance {
  std::string name;
  // The share of the variance in the logarithms of the times that its values explain, less what
  // chance would (omega squared). From 0 to 1.
  double share = 0;
  // Of the values that were tried, those with the fastest and the slowest best time.
  std::string best;
  std::string worst;
  double worst_over_best = 1;
};

// Those that took several values in good trials, the most important first.
std::vector<Importance> importance(const Tunable& kernel, const std::vector<TrialRecord>& trials);

}  // namespace kerntune::page
