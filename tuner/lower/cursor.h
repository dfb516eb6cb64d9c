#pragma once

#include <functional>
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
    For header;  // Without a body. Unused for a digit that needs no loop.
    Expr digit;  // From 0 to the loop's extent - 1.
  };

  Cursor(const Lowering& lowering, const Stage& stage) : lowering_(&lowering), stage_(&stage) {}

  using Filter = std::function<bool(const Loop&)>;

  void enter(const Loop& loop);
  // With no loop: the digit is known.
  void enter(const Loop& loop, Expr digit);
  // As a loop that runs once, at `digit`, so that passes can cut it like any other.
  void enter_once(const Loop& loop, Expr digit);
  const std::vector<Entered>& entered() const { return entered_; }

  Expr position(Dimension dimension) const;
  // Whether the position is within the dimension and the axes: in each lane, and perhaps in any.
  Expr valid(Dimension dimension) const;
  Expr live(Dimension dimension) const;
  // The same, for all the dimensions of the chosen loops.
  Expr all_valid(const Filter& chosen) const { return for_all(&Cursor::valid, chosen); }
  Expr all_before_end(const Filter& chosen) const {
    return for_all(&Cursor::is_before_end, chosen);
  }
  Expr all_live(const Filter& chosen) const { return for_all(&Cursor::live, chosen); }
  Expr output_is_valid() const;
  // False only if this and all later positions are invalid.
  Expr is_before_end(Dimension dimension) const;
  AxisValues axis_values() const;

  struct Slot {
    Expr index;
    int64_t count = 1;
  };
  // Numbers the iterations of the chosen loops, from `first` on.
  Slot slot(int first, const Filter& chosen) const;

  // `body` within the loops entered from `first` up to `end`, or within the tile's chosen ones.
  Block wrap(int first, int end, Block body) const;
  Block wrap_tile(const Filter& chosen, Block body) const;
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
  // Of one of the dimension's axes, from the start of the axis and not of the stage's window.
  Expr index(Dimension dimension, int axis) const;
  Expr is_within_axis(Dimension dimension, int axis) const;
  // How many of the dimension's positions come before its first axis ends, at run time.
  Expr reach(Dimension dimension) const;
  bool has_run_time_end(int axis) const {
    return lowering_->pipeline.has_run_time_length(*stage_, axis);
  }
  Expr for_all(Expr (Cursor::*test)(Dimension) const, const Filter& chosen) const;

  const Lowering* lowering_;
  const Stage* stage_;
  std::map<Dimension, Progress> progress_;
  std::vector<Entered> entered_;
};

}  // namespace kerntune
