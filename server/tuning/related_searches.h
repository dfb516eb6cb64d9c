#pragma once

#include <vector>

#include "db/store.h"
#include "tuner/search/warm_start.h"

namespace kerntune {

// What the store knows that can start this kernel's search: the trials of the most similar kernels
// on the target, and of this kernel or a similar one on other devices. The most alike come first.
std::vector<PastSearch> related_searches(Store& store, const Tunable& kernel, const Target& target);

// The trials of this kernel's candidates that were made for others of its family, oldest first for
// each candidate.
std::vector<StoredTrial> trials_of_family(Store& store, const Tunable& kernel,
                                          const Target& target);

}  // namespace kerntune
