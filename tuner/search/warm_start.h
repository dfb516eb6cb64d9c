// Carries what was measured in one space over to another, by the names and values of knobs.
#pragma once

#include <optional>
#include <vector>

#include "tuner/search/space.h"

namespace kerntune {

struct PastTrial {
  KnobValues config;
  std::optional<double> time_ms;  // Empty for a failure.
};

// The trials of one kernel on one device. Their times compare only with each other.
using PastSearch = std::vector<PastTrial>;

// The legal point that keeps as much of `config` as it can. At worst it is one of the starts.
Point adapt(const Space& space, const KnobValues& config);

// Null if every trial failed.
const PastTrial* winner_of(const PastSearch& search);

}  // namespace kerntune
