#include "tuner/lower/stage_result.h"

#include <optional>

#include "tuner/lower/masks.h"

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
  const Pipeline& pipeline = lowering_.pipeline;
  const auto index_of = [&](Dimension digits) {
    Expr index = axes.at(stage_.axes[digits.first]).value;
    for (int axis = digits.first + 1; axis <= digits.last; ++axis)
      index = exprs().add(axes.at(stage_.axes[axis]).value, index, pipeline.length(stage_, axis));
    return index;
  };
  return lowering_.offset_of(stage_.target, mapped(pipeline.digits_of_target(stage_), index_of));
}

Block StageResult::if_needed(const Cursor& cursor, int first, std::optional<Expr> thread,
                             Block loops) const {
  if (stage_.needed < 0) return loops;
  std::set<Expr> inner;
  if (thread) inner.insert(*thread);
  for (size_t level = first; level < cursor.entered().size(); ++level) {
    inner.insert(cursor.entered()[level].header.variable);
  }
  const Expr needed = translate(lowering_, stage_.needed, cursor.axis_values());
  const Expr is_idle = holds_throughout(exprs(), needed, false, inner);
  return make_branch(exprs(), {exprs().apply(Op::logical_not, {is_idle}), std::move(loops), {}});
}

Assign StageResult::store(const Cursor& cursor, Expr value) const {
  const BufferId buffer = lowering_.tensor_buffers[stage_.target];
  Assign store{buffer, output_index(cursor), value, cursor.output_is_valid()};
  if (target().role == TensorRole::inout) skip_unchanged(store);
  // The store itself rounds an f32 to a 16-bit float.
  const DType type = target().type;
  const bool rounds = is_float(type) && !exprs().rounds_twice(store.value, type);
  store.value = exprs().cast(store.value, rounds ? compute_type(type) : type);
  return store;
}

// A condition on each element's own data would save no traffic, and cost a masked store. A `bool`
// must be stored even so, as its byte becomes 0 or 1.
void StageResult::skip_unchanged(Assign& store) const {
  const ExprNode& choice = exprs()[store.value];
  if (choice.kind != ExprKind::apply || choice.op != Op::where || target().type == DType::boolean)
    return;
  std::vector<Buffer>& buffers = lowering_.nest.buffers;
  bool is_coarse = true;
  for_each_expr(exprs(), {If{choice.operands[0]}}, [&](Expr expr) {
    const ExprNode& node = exprs()[expr];
    is_coarse &= node.kind != ExprKind::load ||
                 (node.lanes == 1 && buffers[node.integer].elements < outputs());
  });
  for (const int side : {1, 2}) {
    const ExprNode& kept = exprs()[choice.operands[side]];
    if (!is_coarse || kept.kind != ExprKind::load || kept.integer != store.buffer ||
        kept.operands[0] != store.index) {
      continue;
    }
    const Expr test = choice.operands[0];
    store.mask =
        exprs().both(store.mask, side == 2 ? test : exprs().apply(Op::logical_not, {test}));
    store.value = choice.operands[3 - side];
    buffers[store.buffer].is_patched = true;
    return;
  }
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
