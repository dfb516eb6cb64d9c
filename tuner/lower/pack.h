#pragma once

#include <vector>

#include "tuner/lower/cursor.h"

namespace kerntune {

// A staged operand: a buffer laid out in the order that the stage reads it, and the copy that fills
// it. The copy evaluates the operand, so padding, conversions and strides are paid for only once.
class PackedOperand {
 public:
  // `outside` has entered the loops before the staging's level.
  PackedOperand(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule,
                Staging staging, Cursor outside);

  NodeId node() const { return node_; }
  int level() const { return level_; }
  // Whether all threads read one copy, which is then a launch of its own.
  bool is_shared() const { return shared_; }

  // The grid is empty unless the copy is shared.
  Launch copy() const;
  // The operand at a cursor that has entered all of the stage's loops.
  Expr read(const Cursor& cursor) const;
  // For one step of that cursor's tile. While tiles pass over a block of a prepared copy again and
  // again, each pass asks for its share of the next block. Memory then works while the core does.
  Block prefetch(const Cursor& cursor) const;

 private:
  // How the copy covers one dimension: `span` positions, in tiles of `upcast` vectors.
  struct Sweep {
    Dimension dimension;
    int64_t span = 1;
    int64_t upcast = 1;
    int64_t lanes = 1;
  };

  void plan_copy(std::vector<Loop>& digits);
  bool holds_whole_vectors(const Sweep& sweep, int64_t lanes) const;
  Expr index_at(const Cursor& cursor) const;

  const Lowering& lowering_;
  const Stage& stage_;
  NodeId node_;
  NodeId copied_ = node_;  // Or the narrow load that it converts.
  int level_;
  bool prepared_;
  bool shared_;
  Cursor outside_;
  std::vector<Sweep> sweeps_;  // Outermost first.
  std::vector<Loop> layout_;   // The buffer's digits, most significant first.
  BufferId buffer_ = -1;
};

}  // namespace kerntune
