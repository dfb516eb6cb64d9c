#pragma once

#include <span>

#include "tuner/base/interval.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// The values that `node` may take, given those of its operands, whatever the tensors hold.
// `kernel` supplies the tensors and axes. A float has the whole range.
Interval bounds_of(const Node& node, std::span<const Interval> operands, const Kernel& kernel);

}  // namespace kerntune
