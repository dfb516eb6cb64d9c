#pragma once

#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// For each node, whether it is a weight: an exponential that depends on a `max` or `min`, or a
// multiple of one, on its way into a sum. A schedule may compute a weight against the extreme so
// far, and rescale the sum later, so the language lets it round at another scale.
std::vector<bool> find_weights(const Kernel& kernel);

}  // namespace kerntune
