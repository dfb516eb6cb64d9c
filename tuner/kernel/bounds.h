#pragma once

#include <span>

#include "tuner/base/interval.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// The values of integer arithmetic or a choice, before they wrap. The whole range for another `op`.
Interval exact_bounds(Op op, std::span<const Interval> of);
// A value that may leave its type wraps, and may then be anything in it.
Interval wrapped_to(Interval value, DType type);

// The values that `node` may take, given those of its operands, whatever the tensors hold.
// `kernel` supplies the tensors and axes. A float has the whole range.
Interval bounds_of(const Node& node, std::span<const Interval> operands, const Kernel& kernel);

}  // namespace kerntune
