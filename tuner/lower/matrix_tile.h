#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tuner/lower/staged_loop.h"
#include "tuner/schedule/matrix_product.h"

namespace kerntune {

// What the parts of a warp's tile on a tensor core share.
struct MatrixLayout {
  // `cursor` has entered all of the stage's loops but the three of the matrix.
  MatrixLayout(const Lowering& whole, const Stage& own, const StageSchedule& schedule,
               const Cursor& within, Expr thread);

  // The cursor, moved within the matrix along two of its digits.
  Cursor moved(const Loop& first, Expr first_by, const Loop& second, Expr second_by) const;
  // The same, to one of this thread's elements of a fragment.
  Cursor at_element(const Loop& down, const Loop& across, const Fragment& fragment,
                    Fragment::Corner corner) const;
  // A thread's sums of one matrix: where each lies, and its register for the cursor's matrix.
  std::vector<Fragment::Corner> sum_places() const;
  Place sum(int number) const;
  // The tile's loop over neighbouring matrices along the columns, if there is one.
  const Cursor::Entered* neighbours() const;

  const Lowering& lowering;
  ExprPool& exprs;
  const Stage& stage;
  const Cursor& cursor;
  Loop rows;
  Loop columns;
  Loop depth;
  MatrixProduct product;  // By rows.
  const MatrixUnit& unit;
  Expr lane;
  BufferId sums = -1;
  Expr first_sum{};
};

// Loads the factors' fragments and multiplies them, for each unrolled step.
class MatrixTile {
 public:
  MatrixTile(const MatrixLayout& layout, const std::vector<SharedOperand>& packed)
      : layout_(layout), packed_(packed) {}

  struct Work {
    Block body;
    std::optional<Overlap> overlap{};
    std::vector<BufferId> registers{};  // To be allocated around the loop that has the overlap.
  };
  // With an overlap, each step's fragments load while those of the step before are multiplied.
  Work multiply(bool may_overlap) const;

 private:
  struct Loaded {
    Block loads;
    Place fragment;
  };
  // With registers of its own.
  struct Step {
    Block loads;
    Block products;
    std::array<BufferId, 2> registers;
  };

  Step step() const;
  Loaded load(const MatrixFactor& factor, const Loop& rows, Fragment fragment) const;
  Block load_squares(const SharedOperand& copy, const Loop& rows, const Fragment& fragment,
                     Place registers) const;
  // For a factor that is not packed: each thread computes the elements that it holds.
  Block compute(const MatrixFactor& factor, const Loop& rows, const Fragment& fragment,
                Place registers) const;
  Block add_product(Place a, Place b) const;

  const MatrixLayout& layout_;
  ExprPool& exprs_ = layout_.exprs;
  LoopNest& nest_ = layout_.lowering.nest;
  const std::vector<SharedOperand>& packed_;
};

}  // namespace kerntune
