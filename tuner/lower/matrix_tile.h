#pragma once

#include <vector>

#include "tuner/lower/shared_operand.h"
#include "tuner/lower/stage_result.h"

namespace kerntune {

// A warp's tile of sums on a tensor core.
class MatrixTile {
 public:
  // `cursor` has entered all of the stage's loops but the three of the matrix.
  MatrixTile(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule,
             const Cursor& cursor, const std::vector<SharedOperand>& packed, Expr thread);

  BufferId sums() const { return sums_; }
  // Loads the factors' fragments and multiplies them, for each unrolled step.
  Block multiply() const;
  Block deliver(const StageResult& result) const;

 private:
  struct Loaded {
    Block loads;
    Place fragment;
  };

  Loaded load(int operand, const Loop& rows, const Fragment& fragment) const;
  // For a factor that is not packed: each thread computes the elements that it holds.
  Block compute(NodeId factor, const Loop& rows, const Fragment& fragment, Place registers) const;
  // The cursor, moved within the matrix along two of its digits.
  Cursor moved(const Loop& first, Expr first_by, const Loop& second, Expr second_by) const;
  // The same, to one of this thread's elements of a fragment.
  Cursor at_element(const Loop& rows, const Loop& columns, const Fragment& fragment,
                    Fragment::Corner corner) const;

  const Lowering& lowering_;
  ExprPool& exprs_;
  const Stage& stage_;
  const MatrixUnit& unit_;
  const Cursor& cursor_;
  Loop rows_;
  Loop columns_;
  Loop depth_;
  const std::vector<SharedOperand>& packed_;
  Expr lane_;
  BufferId sums_ = -1;
  Expr first_sum_{};  // Of the cursor's matrix.
};

}  // namespace kerntune
