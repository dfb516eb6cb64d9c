#include "tuner/lower/matrix_tile.h"

#include <algorithm>
#include <utility>

namespace kerntune {
namespace {

// A matrix load moves squares of this many rows of 16 bytes. A lane names one row of one.
constexpr int kSquare = 8;

bool is_unroll(const Loop& loop) { return loop.role == Role::unroll; }

}  // namespace

MatrixLayout::MatrixLayout(const Lowering& whole, const Stage& own, const StageSchedule& schedule,
                           const Cursor& within, Expr thread)
    : lowering(whole),
      exprs(whole.nest.exprs),
      stage(own),
      cursor(within),
      rows(schedule.loops.end()[-3]),
      columns(schedule.loops.end()[-2]),
      depth(schedule.loops.back()),
      product(matrix_product_of(whole.pipeline, own, schedule)
                  .value_or(MatrixProduct{})
                  .by_rows(whole.pipeline, own, rows.dimension)),
      unit(*product.unit_on(whole.target)),
      lane(exprs.modulo(thread, kWarpThreads)) {
  const int64_t each = std::ssize(sum_places());
  const Cursor::Slot matrix = cursor.slot(0, is_upcast);
  sums = whole.nest.add_buffer({"acc", Memory::registers, unit.sum_type, matrix.count * each});
  first_sum = exprs.scale(matrix.index, each);
}

Cursor MatrixLayout::moved(const Loop& first, Expr first_by, const Loop& second,
                           Expr second_by) const {
  Cursor moving = cursor;
  moving.enter(first, first_by);
  moving.enter(second, second_by);
  return moving;
}

Cursor MatrixLayout::at_element(const Loop& down, const Loop& across, const Fragment& fragment,
                                Fragment::Corner corner) const {
  return moved(
      down, exprs.offset(exprs.quotient(lane, kLanesInARow), corner.row), across,
      exprs.add(exprs.integer(corner.column), exprs.modulo(lane, kLanesInARow), fragment.run));
}

std::vector<Fragment::Corner> MatrixLayout::sum_places() const {
  std::vector<Fragment::Corner> places;
  for (const auto [row, column] : unit.c.corners) {
    for (int i = 0; i < unit.c.run; ++i) places.push_back({row, column + i});
  }
  return places;
}

Place MatrixLayout::sum(int number) const { return {sums, exprs.offset(first_sum, number)}; }

const Cursor::Entered* MatrixLayout::neighbours() const {
  const auto& entered = cursor.entered();
  const auto last = std::find_if(entered.rbegin(), entered.rend(), [&](const Cursor::Entered& one) {
    return is_upcast(one.loop) && one.loop.dimension != rows.dimension;
  });
  const bool are_next = last != entered.rend() && last->loop.dimension == columns.dimension &&
                        last->loop.stride == unit.n;
  return are_next ? &*last : nullptr;
}

Block MatrixTile::compute(const MatrixFactor& factor, const Loop& rows, const Fragment& fragment,
                          Place registers) const {
  const Expr always = exprs_.boolean(true);
  const auto element = [&](Fragment::Corner corner) {
    const Cursor at = layout_.at_element(rows, layout_.depth, fragment, corner);
    Expr value = translate(layout_.lowering, factor.node, at.axis_values());
    // The register's type rounds it.
    if (const ExprNode& node = exprs_[value]; node.kind == ExprKind::cast &&
                                              node.cast_to == factor.type &&
                                              exprs_[node.operands[0]].type == DType::f32) {
      value = node.operands[0];
    }
    const Expr counts =
        at.all_valid([&](const Loop& loop) { return is_reduced(layout_.stage, loop.dimension); });
    return exprs_.apply(Op::where, {counts, value, exprs_.zero(DType::f32)});
  };
  Block all;
  for (int i = 0; const auto [row, column] : fragment.corners) {
    const Place to{registers.buffer, exprs_.offset(registers.index, i++)};
    if (fragment.run == 1) {
      all.emplace_back(Assign{to.buffer, to.index, element({row, column}), always});
      continue;
    }
    const BufferId halves = nest_.add_buffer({"halves", Memory::registers, factor.type, 2});
    all.emplace_back(
        Allocate{halves,
                 {Assign{halves, exprs_.integer(0), element({row, column}), always},
                  Assign{halves, exprs_.integer(1), element({row, column + 1}), always},
                  Instruction{Opcode::pack_halves, {to, {halves, exprs_.integer(0)}}}}});
  }
  return all;
}

Block MatrixTile::load_squares(const SharedOperand& copy, const Loop& rows,
                               const Fragment& fragment, Place registers) const {
  const auto count = static_cast<int>(fragment.corners.size());
  // Each bit of a square's number moves its corner by a fixed step.
  Expr row = exprs_.integer(0);
  Expr column = exprs_.integer(0);
  for (int bit = 1; bit < count; bit *= 2) {
    const Expr is_set = exprs_.modulo(exprs_.quotient(layout_.lane, kSquare * bit), 2);
    row = exprs_.add(row, is_set, fragment.corners[bit].row);
    column = exprs_.add(column, is_set, fragment.corners[bit].column);
  }
  const bool transposed = !copy.runs_along(layout_.depth.dimension);
  Expr& across = transposed ? column : row;
  across = exprs_.add(across, exprs_.modulo(layout_.lane, kSquare));
  const Place from = copy.place_at(layout_.moved(rows, row, layout_.depth, column));
  return {Instruction{.opcode = transposed ? Opcode::load_transposed : Opcode::load_matrices,
                      .places = {registers, from},
                      .count = count}};
}

MatrixTile::Loaded MatrixTile::load(const MatrixFactor& factor, const Loop& rows,
                                    Fragment fragment) const {
  const Cursor& cursor = layout_.cursor;
  const auto copy = std::ranges::find(packed_, factor.node, &SharedOperand::node);
  const auto differs = [&](const Loop& loop) {
    return is_upcast(loop) && depends(layout_.lowering.pipeline, layout_.stage,
                                      layout_.stage.operands[factor.operand], loop.dimension);
  };
  const Cursor::Slot slot = cursor.slot(0, differs);
  const auto count = static_cast<int>(fragment.corners.size());
  const bool is_packed = fragment.run > 1;  // Several narrow factors in a register.
  const Place registers{
      nest_.add_buffer({"fragment", Memory::registers, is_packed ? DType::i32 : factor.type,
                        slot.count * count}),
      exprs_.scale(slot.index, count)};
  const Cursor::Entered* pairs = rows == layout_.columns ? layout_.neighbours() : nullptr;
  Block loads;
  if (copy == packed_.end()) {
    loads = compute(factor, rows, fragment, registers);
  } else if (is_packed && pairs != nullptr && pairs->loop.extent % 2 == 0) {
    // One instruction loads two neighbours.
    for (int i = 0; i < count; ++i)
      fragment.corners.push_back(
          {fragment.corners[i].row + layout_.unit.n, fragment.corners[i].column});
    const Expr pair = exprs_.variable("pair", {0, pairs->loop.extent / 2 - 1});
    ExprPool::Replacements first{{pairs->digit, exprs_.scale(pair, 2)}};
    loads = make_unrolled(
        exprs_, pair, substitute(exprs_, load_squares(*copy, rows, fragment, registers), first));
    const auto others = [&](const Loop& loop) { return differs(loop) && loop != pairs->loop; };
    return {cursor.wrap_tile(others, std::move(loads)), registers};
  } else if (is_packed) {
    loads = load_squares(*copy, rows, fragment, registers);
  } else {
    for (int i = 0; i < count; ++i) {
      const Place from =
          copy->place_at(layout_.at_element(rows, layout_.depth, fragment, fragment.corners[i]));
      loads.emplace_back(Assign{registers.buffer, exprs_.offset(registers.index, i),
                                nest_.load(from), exprs_.boolean(true)});
    }
  }
  return {cursor.wrap_tile(differs, std::move(loads)), registers};
}

// A scale multiplies the sum of one instruction's terms, so no factor has to be rounded.
Block MatrixTile::add_product(Place a, Place b) const {
  const auto product = [&](Place sums) {
    return Instruction{
        .opcode = Opcode::multiply_matrices, .places = {sums, a, b}, .unit = &layout_.unit};
  };
  if (layout_.product.scales.empty()) return {product(layout_.sum(0))};
  const std::vector<Fragment::Corner> places = layout_.sum_places();
  const DType type = layout_.unit.sum_type;
  const BufferId part = nest_.add_buffer({"part", Memory::registers, type, std::ssize(places)});
  const Expr always = exprs_.boolean(true);
  Block block;
  for (int i = 0; i < std::ssize(places); ++i)
    block.emplace_back(Assign{part, exprs_.integer(i), exprs_.zero(type), always});
  block.emplace_back(product({part, exprs_.integer(0)}));
  for (int i = 0; i < std::ssize(places); ++i) {
    Cursor at = layout_.at_element(layout_.rows, layout_.columns, layout_.unit.c, places[i]);
    at.enter(layout_.depth, exprs_.integer(0));
    const Expr counts =
        at.all_valid([&](const Loop& loop) { return is_reduced(layout_.stage, loop.dimension); });
    Expr term = nest_.load({part, exprs_.integer(i)});
    for (const NodeId scale : layout_.product.scales) {
      const Expr value = translate(layout_.lowering, scale, at.axis_values());
      term = exprs_.apply(Op::mul,
                          {term, exprs_.apply(Op::where, {counts, value, exprs_.zero(type)})});
    }
    const Place sum = layout_.sum(i);
    block.emplace_back(
        Assign{sum.buffer, sum.index, exprs_.accumulate(Op::add, nest_.load(sum), term), always});
  }
  return {Allocate{part, std::move(block)}};
}

MatrixTile::Step MatrixTile::step() const {
  Loaded a = load(layout_.product.factors[0], layout_.rows, layout_.unit.a);
  Loaded b = load(layout_.product.factors[1], layout_.columns, layout_.unit.b);
  append(a.loads, std::move(b.loads));
  return {std::move(a.loads),
          layout_.cursor.wrap_tile(is_upcast, add_product(a.fragment, b.fragment)),
          {a.fragment.buffer, b.fragment.buffer}};
}

MatrixTile::Work MatrixTile::multiply(bool may_overlap) const {
  const Cursor& cursor = layout_.cursor;
  const int64_t count = cursor.slot(0, is_unroll).count;
  if (!may_overlap || count % 2 != 0) {
    auto [block, products, registers] = step();
    append(block, std::move(products));
    for (const BufferId buffer : registers) block = {Allocate{buffer, std::move(block)}};
    return {cursor.wrap_tile(is_unroll, std::move(block))};
  }
  // Even and odd steps take turns.
  const std::array steps{step(), step()};
  const auto numbered = [&](int64_t number, Block Step::*part) {
    const Block& block = steps[number % 2].*part;
    ExprPool::Replacements digits;
    for (auto one = cursor.entered().rbegin(); one != cursor.entered().rend(); ++one) {
      if (!is_unroll(one->loop)) continue;
      digits[one->digit] = exprs_.integer(number % one->loop.extent);
      number /= one->loop.extent;
    }
    return substitute(exprs_, block, digits);
  };
  Work work{{}, Overlap{numbered(0, &Step::loads), numbered(count - 1, &Step::products)}};
  for (int64_t number = 1; number < count; ++number) {
    append(work.body, numbered(number, &Step::loads));
    append(work.body, numbered(number - 1, &Step::products));
  }
  for (const Step& one : steps)
    work.registers.insert(work.registers.end(), one.registers.begin(), one.registers.end());
  return work;
}

}  // namespace kerntune
