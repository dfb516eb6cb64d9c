#include "tuner/lower/stage_result.h"

#include <optional>

namespace kerntune {

StageResult::StageResult(const Lowering& lowering, const Stage& stage,
                         const StageSchedule& schedule)
    : lowering_(lowering), stage_(stage) {
  for (const Loop& loop : schedule.loops) parts_ *= splits(loop) ? loop.extent : 1;
  if (parts_ > 1) {
    part_buffer_ = lowering.nest.add_buffer({"parts", Memory::scratch, type(), parts_ * outputs()});
  }
}

Expr StageResult::total_of(const Cursor& cursor, Expr accumulator) const {
  for (const auto& [loop, header, digit] : cursor.entered()) {
    if (!is_reduced(stage_, loop.dimension)) continue;
    if (loop.role == Role::vector) {
      return exprs().reduce_lanes(combiner(), accumulator, static_cast<int>(loop.extent));
    }
    if (loop.role != Role::upcast) continue;
    std::optional<Expr> total;
    for (int64_t copy = 0; copy < loop.extent; ++copy) {
      ExprPool::Replacements one{{digit, exprs().integer(copy)}};
      const Expr part = exprs().substitute(accumulator, one);
      total = total ? combine(*total, part) : part;
    }
    accumulator = total.value_or(accumulator);
  }
  return accumulator;
}

Expr StageResult::output_index(const Cursor& cursor) const {
  const AxisValues axes = cursor.axis_values();
  std::vector<Expr> indices;
  std::vector<int64_t> shape;
  for (int i = 0; i < stage_.output_rank; ++i) {
    indices.push_back(axes.at(stage_.axes[i]).value);
    shape.push_back(lowering_.pipeline.extent(stage_, i));
  }
  return flat_index(exprs(), indices, shape);
}

Assign StageResult::store(const Cursor& cursor, Expr value) const {
  // The store itself rounds an f32 to a 16-bit float.
  const DType type = target().type;
  const DType stored =
      is_float(type) && !exprs().rounds_twice(value, type) ? compute_type(type) : type;
  return {lowering_.tensor_buffers[stage_.target], output_index(cursor),
          exprs().cast(value, stored), cursor.output_is_valid()};
}

Assign StageResult::finish(const Cursor& cursor, Expr total) const {
  return store(cursor, translate(lowering_, stage_.value, cursor.axis_values(),
                                 {{stage_.reduction, total}}));
}

Assign StageResult::deliver(const Cursor& cursor, Expr total) const {
  if (parts_ == 1) return finish(cursor, total);
  const Cursor::Slot part = cursor.slot(0, [&](const Loop& loop) { return splits(loop); });
  return {part_buffer_, exprs().add(output_index(cursor), part.index, outputs()), total,
          cursor.output_is_valid()};
}

Expr StageResult::load_part(const Cursor& cursor, Expr part, Expr mask) const {
  return lowering_.nest.load(part_buffer_, exprs().add(output_index(cursor), part, outputs()),
                             exprs().both(cursor.output_is_valid(), mask));
}

}  // namespace kerntune
