#pragma once

#include <optional>

#include "tuner/lower/cursor.h"
#include "tuner/schedule/shared_tile.h"

namespace kerntune {

// An operand staged in a GPU's shared memory, and the copy that a block's threads make together.
// Neighbouring threads fetch neighbouring runs of the source. Positions past an axis's end hold 0.
class SharedOperand {
 public:
  // `outside` has entered the loops before the staging's level, except those of the block's
  // threads.
  SharedOperand(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule,
                const Staging& staging, Cursor outside, Expr thread);

  NodeId node() const { return tile_.node; }
  const Staging& staging() const { return staging_; }
  bool runs_along(Dimension dimension) const;

  // Where the operand is, for a cursor within the loops that follow the staging.
  Place place_at(const Cursor& cursor) const;

  // The copy, which other threads may read after a barrier.
  Block copy() const;
  // The same in two halves, so that the time between them hides the latency of memory. If
  // is_async(), `finish` is empty and the copy ends when it is awaited. Otherwise the values wait
  // in `registers`.
  struct Prefetch {
    Block start;
    Block finish;
    std::optional<BufferId> registers;
    // A table of the masks of `start`, and the code that fills it before the loop. With it, `start`
    // reads nothing in the iterations past the loop's end.
    std::optional<Allocate> masks{};
  };
  Prefetch prefetch() const;
  bool is_async() const { return async_.has_value(); }

 private:
  Expr swizzled(Expr row_start, Expr column) const;
  void plan_copy(Expr thread);
  std::optional<Instruction> as_async_copy() const;
  std::optional<Prefetch> with_tabulated_masks() const;
  // `body` for each of a thread's rounds, and for each element of a round's run.
  Block for_rounds(Block body) const;
  Block for_elements(const Assign& store) const;

  const Lowering& lowering_;
  ExprPool& exprs_;
  const Stage& stage_;
  Staging staging_;
  SharedTile tile_;
  Cursor outside_;
  BufferId buffer_;
  Expr round_{};
  Expr element_{};
  Assign store_{};  // Of one element.
  std::optional<Instruction> async_;
};

}  // namespace kerntune
