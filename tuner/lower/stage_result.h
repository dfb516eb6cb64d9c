#pragma once

#include "tuner/lower/cursor.h"

namespace kerntune {

// How a stage's terms combine, and where its results go. It is the same on every kind of device.
class StageResult {
 public:
  // If the schedule splits the reduction over threads or blocks, this adds a buffer for the parts.
  StageResult(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule);

  // Only for a stage that reduces.
  DType type() const { return reduction().type; }
  Op combiner() const { return combiner_of(reduction().op); }
  Expr combine(Expr a, Expr b) const {
    return combiner() == Op::add ? exprs().apply(Op::add, {a, b}) : accumulate(a, b);
  }
  Expr accumulate(Expr total, Expr term) const {
    return exprs().accumulate(combiner(), total, term);
  }
  Expr identity() const { return identity_of(exprs(), reduction().op, type()); }
  // One value from all of the tile's accumulators and lanes that share an output element.
  Expr total_of(const Cursor& cursor, Expr accumulator) const;

  // `loops`, unless no output needs them. `cursor` has entered all of the stage's loops, and those
  // from `first` on are within the test, as are a GPU's threads.
  Block if_needed(const Cursor& cursor, int first, std::optional<Expr> thread, Block loops) const;

  Assign store(const Cursor& cursor, Expr value) const;
  // Stores the stage's value, given its reduction's.
  Assign finish(const Cursor& cursor, Expr total) const;
  // The same, unless `total` is only one part. That is kept for a second launch.
  Assign deliver(const Cursor& cursor, Expr total) const;

  int64_t outputs() const { return target().elements(); }
  int64_t parts() const { return parts_; }
  // What deliver() kept, or 0 where `mask` is false.
  Expr load_part(const Cursor& cursor, Expr part, Expr mask) const;

 private:
  ExprPool& exprs() const { return lowering_.nest.exprs; }
  const Node& reduction() const { return lowering_.pipeline.kernel.nodes[stage_.reduction]; }
  const Tensor& target() const { return lowering_.pipeline.kernel.tensors[stage_.target]; }
  bool splits(const Loop& loop) const { return splits_reduction(stage_, loop); }
  Expr output_index(const Cursor& cursor) const;
  void skip_unchanged(Assign& store) const;

  const Lowering& lowering_;
  const Stage& stage_;
  int64_t parts_ = 1;
  BufferId part_buffer_ = -1;
};

}  // namespace kerntune
