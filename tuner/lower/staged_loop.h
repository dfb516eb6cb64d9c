// Orders the copies to shared memory, the barriers, and the work that reads the copies.
#pragma once

#include <vector>

#include "tuner/lower/shared_operand.h"

namespace kerntune {

// `body` after one copy of each operand. If this `repeats`, threads may still be reading the last.
Block after_copies(const std::vector<const SharedOperand*>& operands, bool repeats, Block body);

// `loop`, with each iteration's copies made buffers - 1 iterations ahead, behind a single barrier.
Block pipelined(ExprPool& exprs, const std::vector<const SharedOperand*>& operands, bool repeats,
                For loop);

}  // namespace kerntune
