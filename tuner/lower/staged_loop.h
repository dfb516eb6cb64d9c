// Orders the copies to shared memory, the barriers, and the work that reads the copies.
#pragma once

#include <optional>
#include <vector>

#include "tuner/lower/shared_operand.h"

namespace kerntune {

// `body` after one copy of each operand. If this `repeats`, threads may still be reading the last.
Block after_copies(const std::vector<const SharedOperand*>& operands, bool repeats, Block body);

// The two ends of an iteration's work, which may stand on the other side of a barrier.
struct Overlap {
  Block first_reads;  // Of the copies, into registers.
  Block last_work;    // It reads no copy.
};

// Whether the loop comes back to a buffer. If not, an iteration past its end has no address.
bool comes_round(const ExprPool& exprs, const For& loop, int buffers);

// `loop`, with each iteration's copies made buffers - 1 iterations ahead, behind a single barrier.
// With an overlap, the loop must come round, and its body is the work between the two ends.
Block pipelined(LoopNest& nest, const std::vector<const SharedOperand*>& operands, bool repeats,
                For loop, const std::optional<Overlap>& overlap);

}  // namespace kerntune
