// A source kernel's trials in the formats of other tuners. Each has the latest result of every
// configuration that was tried, in the order of their first trials.
#pragma once

#include <string>

#include "proto/tuner_types.h"

namespace kerntune::cli {

// The Auto-Tuning Association's format for results.
std::string t4_text(const Tunable& kernel, const TrialList& list);
std::string kernel_tuner_cache_text(const Tunable& kernel, const TrialList& list);

}  // namespace kerntune::cli
