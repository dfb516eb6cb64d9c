#pragma once

#include <cstdint>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Up to `limit` distinct offsets into the tensor, or all of them if they are no more than that.
// Every prefix mixes corners, likely tile edges and random points, so a caller may stop anywhere.
std::vector<int64_t> choose_samples(const Tensor& tensor, int64_t limit, uint64_t seed);

}  // namespace kerntune
