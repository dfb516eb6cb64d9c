#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/lower/translate.h"

namespace kerntune {

// A place within a stage's loops: what each dimension's position is, given the loops entered so
// far. It is a value, so that a copy can go on into loops of its own.
class Cursor {
 public:
  struct Entered {
    Loop loop;
    For header;  // Without a body. For a vector, only `variable` counts.
    Expr digit;  // From 0 to the loop's extent - 1.
  };

  Cursor(const Lowering& lowering, const Stage& stage) : lowering_(&lowering), stage_(&stage) {}

  void enter(const Loop& loop);
  const std::vector<Entered>& entered() const { return entered_; }

  Expr position(Dimension dimension) const;
  // Whether the position is within the dimension: in each lane, and in the first.
  Expr valid(Dimension dimension) const;
  Expr live(Dimension dimension) const;
  AxisValues axis_values() const;

  // `body` within the loops entered from `first` up to `end`. Vectors need no loop.
  Block wrap(int first, int end, Block body) const;
  // `body` as a launch whose grid is the first `threads` loops entered.
  Launch launch(int threads, Block body) const;

 private:
  struct Progress {
    Expr position;
    // While digits arrive from the most significant down, a loop counts position / stride, which
    // gives its variable an exact range and its last block an exact bound.
    Expr counter;
    int64_t counted_stride;  // 0 once a digit has come out of that order.
  };

  ExprPool& exprs() const { return lowering_->nest.exprs; }
  int64_t extent(Dimension dimension) const {
    return extent_of(lowering_->pipeline, *stage_, dimension);
  }
  std::string name(Dimension dimension) const;

  const Lowering* lowering_;
  const Stage* stage_;
  std::map<Dimension, Progress> progress_;
  std::vector<Entered> entered_;
};

}  // namespace kerntune
