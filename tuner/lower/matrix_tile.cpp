#include "tuner/lower/matrix_tile.h"

#include <algorithm>
#include <utility>

#include "tuner/schedule/thread_block.h"

namespace kerntune {
namespace {

// A matrix load moves squares of this many 16-bit elements a side. A lane names one row of one.
constexpr int kSquare = 8;

}  // namespace

MatrixTile::MatrixTile(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule,
                       const Cursor& cursor, const std::vector<SharedOperand>& packed, Expr thread)
    : lowering_(lowering),
      exprs_(lowering.nest.exprs),
      stage_(stage),
      unit_(*matrix_unit_for(lowering.pipeline, stage, lowering.target)),
      cursor_(cursor),
      rows_(schedule.loops.end()[-3]),
      columns_(schedule.loops.end()[-2]),
      depth_(schedule.loops.back()),
      packed_(packed),
      lane_(exprs_.modulo(thread, kWarpThreads)) {
  const int64_t each = std::ssize(unit_.c.corners) * unit_.c.run;
  const Cursor::Slot matrix = cursor.slot(0, is_upcast);
  sums_ = lowering.nest.add_buffer({"acc", Memory::registers, DType::f32, matrix.count * each});
  first_sum_ = exprs_.scale(matrix.index, each);
}

Cursor MatrixTile::moved(const Loop& first, Expr first_by, const Loop& second,
                         Expr second_by) const {
  Cursor cursor = cursor_;
  cursor.enter(first, first_by);
  cursor.enter(second, second_by);
  return cursor;
}

Cursor MatrixTile::at_element(const Loop& rows, const Loop& columns, const Fragment& fragment,
                              Fragment::Corner corner) const {
  return moved(
      rows, exprs_.offset(exprs_.quotient(lane_, kLanesInARow), corner.row), columns,
      exprs_.add(exprs_.integer(corner.column), exprs_.modulo(lane_, kLanesInARow), fragment.run));
}

Block MatrixTile::compute(NodeId factor, const Loop& rows, const Fragment& fragment,
                          Place registers) const {
  const Expr always = exprs_.boolean(true);
  const auto element = [&](Fragment::Corner corner) {
    const Cursor at = at_element(rows, depth_, fragment, corner);
    Expr value = translate(lowering_, factor, at.axis_values());
    // The register's type rounds it.
    if (const ExprNode& node = exprs_[value];
        node.kind == ExprKind::cast && exprs_[node.operands[0]].type == DType::f32) {
      value = node.operands[0];
    }
    const Expr counts =
        at.all_valid([&](const Loop& loop) { return is_reduced(stage_, loop.dimension); });
    return exprs_.apply(Op::where, {counts, value, exprs_.zero(DType::f32)});
  };
  Block all;
  for (int i = 0; const auto [row, column] : fragment.corners) {
    const Place to{registers.buffer, exprs_.offset(registers.index, i++)};
    if (fragment.run == 1) {
      all.emplace_back(Assign{to.buffer, to.index, element({row, column}), always});
      continue;
    }
    const BufferId halves =
        lowering_.nest.add_buffer({"halves", Memory::registers, unit_.input, 2});
    all.emplace_back(
        Allocate{halves,
                 {Assign{halves, exprs_.integer(0), element({row, column}), always},
                  Assign{halves, exprs_.integer(1), element({row, column + 1}), always},
                  Instruction{Opcode::pack_halves, {to, {halves, exprs_.integer(0)}}}}});
  }
  return all;
}

MatrixTile::Loaded MatrixTile::load(int operand, const Loop& rows, const Fragment& fragment) const {
  LoopNest& nest = lowering_.nest;
  const NodeId node = stage_.operands[operand];
  const auto factor = std::ranges::find(packed_, node, &SharedOperand::node);
  const auto differs = [&](const Loop& loop) {
    return is_upcast(loop) && depends(lowering_.pipeline, stage_, node, loop.dimension);
  };
  const Cursor::Slot slot = cursor_.slot(0, differs);
  const auto count = static_cast<int>(fragment.corners.size());
  const bool is_packed = fragment.run > 1;  // Two 16-bit factors in a register.
  const Place registers{nest.add_buffer({"fragment", Memory::registers,
                                         is_packed ? DType::i32 : unit_.input, slot.count * count}),
                        exprs_.scale(slot.index, count)};
  Block loads;
  if (factor == packed_.end()) {
    loads = compute(node, rows, fragment, registers);
  } else if (is_packed) {
    // Each bit of a square's number moves its corner by a fixed step.
    Expr row = exprs_.integer(0);
    Expr column = exprs_.integer(0);
    for (int bit = 1; bit < count; bit *= 2) {
      const Expr is_set = exprs_.modulo(exprs_.quotient(lane_, kSquare * bit), 2);
      row = exprs_.add(row, is_set, fragment.corners[bit].row);
      column = exprs_.add(column, is_set, fragment.corners[bit].column);
    }
    const bool transposed = !factor->runs_along(depth_.dimension);
    Expr& across = transposed ? column : row;
    across = exprs_.add(across, exprs_.modulo(lane_, kSquare));
    loads.emplace_back(
        Instruction{.opcode = transposed ? Opcode::load_transposed : Opcode::load_matrices,
                    .places = {registers, factor->place_at(moved(rows, row, depth_, column))},
                    .count = count});
  } else {
    for (int i = 0; i < count; ++i) {
      const Place from = factor->place_at(at_element(rows, depth_, fragment, fragment.corners[i]));
      loads.emplace_back(Assign{registers.buffer, exprs_.offset(registers.index, i),
                                nest.load(from), exprs_.boolean(true)});
    }
  }
  return {cursor_.wrap_tile(differs, std::move(loads)), registers};
}

Block MatrixTile::multiply() const {
  const auto [of_rows, of_columns] = factors_by_rows(lowering_.pipeline, stage_, rows_.dimension);
  Loaded a = load(of_rows, rows_, unit_.a);
  Loaded b = load(of_columns, columns_, unit_.b);
  Block step = std::move(a.loads);
  append(step, std::move(b.loads));
  const Instruction product{.opcode = Opcode::multiply_matrices,
                            .places = {{sums_, first_sum_}, a.fragment, b.fragment},
                            .unit = &unit_};
  append(step, cursor_.wrap_tile(is_upcast, {product}));
  for (const Place& fragment : {a.fragment, b.fragment})
    step = {Allocate{fragment.buffer, std::move(step)}};
  return cursor_.wrap_tile([](const Loop& loop) { return loop.role == Role::unroll; },
                           std::move(step));
}

Block MatrixTile::deliver(const StageResult& result) const {
  Block stores;
  for (const Fragment::Corner corner : unit_.c.corners) {
    for (int i = 0; i < unit_.c.run; ++i) {
      const Expr sum = lowering_.nest.load({sums_, exprs_.offset(first_sum_, std::ssize(stores))});
      stores.emplace_back(result.deliver(
          at_element(rows_, columns_, unit_.c, {corner.row, corner.column + i}), sum));
    }
  }
  return cursor_.wrap_tile(is_upcast, std::move(stores));
}

}  // namespace kerntune
