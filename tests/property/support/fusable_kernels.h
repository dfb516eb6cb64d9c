// The bodies of small kernels that fusion has something to do for, in many spellings.
#pragma once

#include <string>

#include "tuner/base/random.h"

namespace kerntune::testing {

// A maximum, and sums of exponentials that are taken against it, with any mask. With a `type` of 16
// bits, its products suit tensor cores.
std::string random_attention(Random& random, const std::string& type = "f32");

// The same, or norms, chained products and stencils, masked reductions and scans.
std::string random_fusable_kernel(Random& random);

}  // namespace kerntune::testing
