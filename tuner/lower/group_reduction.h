#pragma once

#include "tuner/lower/stage_result.h"
#include "tuner/schedule/thread_block.h"

namespace kerntune {

Expr value_of(ExprPool& exprs, const ThreadDigit& digit, Expr thread);

// Combines each of the registers `totals` over the threads of a group, then runs `use` in the one
// thread that has the results. Warp shuffles go as far as they can, and shared memory does the
// rest. If this `repeats`, threads may still be reading that memory.
Block reduce_over_group(LoopNest& nest, const StageResult& result, const ThreadBlock& block,
                        Expr thread, BufferId totals, bool repeats, Block use);

}  // namespace kerntune
