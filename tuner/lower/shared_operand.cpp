#include "tuner/lower/shared_operand.h"

#include <algorithm>
#include <numeric>

namespace kerntune {
namespace {

constexpr int64_t kMostUnrolledElements = 64;
constexpr int kLeastAsyncBytes = 4;
constexpr int64_t kPiecesInBanks = 8;
constexpr int64_t kMaskBits = 31;
constexpr int64_t kMostTabulatedIterations = 1024;

// where(condition, value, 0), kept a plain load if it can be, since those copy with no conversion.
Expr zero_unless(ExprPool& exprs, Expr condition, Expr value) {
  const ExprNode& node = exprs[value];
  if (node.op == Op::where && exprs.is_constant(node.operands[2], 0)) {
    return zero_unless(exprs, exprs.both(condition, node.operands[0]), node.operands[1]);
  }
  if (node.kind != ExprKind::load) {
    return exprs.apply(Op::where, {condition, value, exprs.zero(node.type)});
  }
  return exprs.load(static_cast<BufferId>(node.integer), node.cast_to, node.operands[0],
                    exprs.both(node.operands[1], condition));
}

}  // namespace

SharedOperand::SharedOperand(const Lowering& lowering, const Stage& stage,
                             const StageSchedule& schedule, const Staging& staging, Cursor outside,
                             Expr thread)
    : lowering_(lowering),
      exprs_(lowering.nest.exprs),
      stage_(stage),
      staging_(staging),
      tile_(shared_tile_of(lowering.pipeline, stage, schedule, staging)),
      outside_(std::move(outside)),
      buffer_(lowering.nest.add_buffer(
          {"packed", Memory::shared, tile_.type, tile_.elements * staging.buffers})) {
  plan_copy(thread);
  if (staging.buffers > 1 && has_async_copies(lowering.target)) async_ = as_async_copy();
}

bool SharedOperand::runs_along(Dimension dimension) const {
  return staging_.along.value_or(tile_.sides.back().dimension) == dimension;
}

Place SharedOperand::place_at(const Cursor& cursor) const {
  Expr row = exprs_.integer(0);
  Expr column = exprs_.integer(0);
  for (const TileSide& side : tile_.sides) {
    const Expr within =
        exprs_.add(cursor.position(side.dimension), outside_.position(side.dimension), -1);
    Expr& part = &side == &tile_.row() ? column : row;
    part = exprs_.add(part, within, side.pitch);
  }
  Expr index = exprs_.add(row, staging_.swizzled ? swizzled(row, column) : column);
  if (staging_.buffers > 1) {
    const Expr iteration = outside_.entered().back().header.variable;
    index = exprs_.add(index, exprs_.modulo(iteration, staging_.buffers), tile_.elements);
  }
  return {buffer_, index};
}

// The same piece of eight neighbouring rows then lies in eight different groups of banks.
Expr SharedOperand::swizzled(Expr row_start, Expr column) const {
  const int64_t piece = kWidestAccessBytes / bytes_of(tile_.type);
  const int64_t length = tile_.row().span;
  const Expr line = exprs_.quotient(row_start, std::max(length, kPiecesInBanks * piece));
  const Expr phase = exprs_.modulo(line, std::min(length / piece, kPiecesInBanks));
  const Expr moved = exprs_.apply(Op::bit_xor, {exprs_.quotient(column, piece), phase});
  return exprs_.add(exprs_.modulo(column, piece), moved, piece);
}

void SharedOperand::plan_copy(Expr thread) {
  const int64_t threads = exprs_.count_of(thread);
  round_ = exprs_.variable("round", {0, ceil_div(tile_.runs(), threads) - 1});
  element_ = exprs_.variable("element", {0, tile_.run - 1});
  Expr rest = exprs_.add(thread, round_, threads);
  const Expr has_work = exprs_.less(rest, exprs_.integer(tile_.runs()));

  Cursor cursor = outside_;
  for (auto side = tile_.sides.rbegin(); side != tile_.sides.rend(); ++side) {
    const int64_t run = side == tile_.sides.rbegin() ? tile_.run : 1;
    const int64_t count = side->span / run;
    const Expr digit = side + 1 == tile_.sides.rend() ? rest : exprs_.modulo(rest, count);
    cursor.enter({side->dimension, 1, side->span, Role::local},
                 run == 1 ? digit : exprs_.add(element_, digit, run));
    rest = exprs_.quotient(rest, count);
  }
  const Expr valid = cursor.all_valid([&](const Loop& loop) {
    return depends(lowering_.pipeline, stage_, stage_.operands[staging_.operand], loop.dimension);
  });
  const Expr value = translate(lowering_, node(), cursor.axis_values());
  store_ = {buffer_, place_at(cursor).index,
            zero_unless(exprs_, exprs_.both(valid, has_work), value), has_work};
}

// One instruction moves a run, if that is contiguous, aligned, and valid or not as a whole.
std::optional<Instruction> SharedOperand::as_async_copy() const {
  const ExprNode& load = exprs_[store_.value];
  const int64_t bytes = tile_.run * bytes_of(tile_.type);
  if (load.kind != ExprKind::load || load.cast_to != tile_.type || bytes < kLeastAsyncBytes ||
      bytes > kWidestAccessBytes || lowering_.nest.buffers[load.integer].memory == Memory::shared) {
    return std::nullopt;
  }
  const auto at = [&](Expr expr, int64_t element) {
    ExprPool::Replacements replacements;
    if (tile_.run > 1) replacements.emplace(element_, exprs_.integer(element));
    return exprs_.substitute(expr, replacements);
  };
  const Expr to = at(store_.index, 0);
  const Expr from = at(load.operands[0], 0);
  const Expr mask = at(load.operands[1], 0);
  if (!exprs_.is_multiple(to, tile_.run) || !exprs_.is_multiple(from, tile_.run))
    return std::nullopt;
  for (int64_t element = 1; element < tile_.run; ++element) {
    if (at(store_.index, element) != exprs_.offset(to, element) ||
        at(load.operands[0], element) != exprs_.offset(from, element) ||
        at(load.operands[1], element) != mask) {
      return std::nullopt;
    }
  }
  return Instruction{.opcode = Opcode::copy_async,
                     .places = {{buffer_, to}, {static_cast<BufferId>(load.integer), from}},
                     .mask = mask,
                     .count = static_cast<int>(bytes)};
}

Block SharedOperand::for_rounds(Block body) const {
  const int64_t rounds = exprs_.count_of(round_);
  const bool unrolled = staging_.buffers > 1 || rounds * tile_.run <= kMostUnrolledElements;
  return make_loop(exprs_,
                   {round_, exprs_.integer(0), exprs_.integer(rounds), unrolled, std::move(body)});
}

Block SharedOperand::for_elements(const Assign& store) const {
  return for_rounds(make_unrolled(exprs_, element_, {store}));
}

Block SharedOperand::copy() const {
  if (!async_) return for_elements(store_);
  return for_rounds(make_branch(exprs_, {store_.mask, {*async_}, {}}));
}

// A convolution's tests of its borders change only from tap to tap. With a bit for each tap, the
// loop tests one bit for a copy, and no coordinates.
std::optional<SharedOperand::Prefetch> SharedOperand::with_tabulated_masks() const {
  const Expr iteration = outside_.entered().back().header.variable;
  if (exprs_[iteration].kind != ExprKind::variable) return std::nullopt;
  const int64_t count = exprs_.count_of(iteration);
  bool gathers = false;  // A table would not mask the load of an index.
  for_each_expr(exprs_, {*async_},
                [&](Expr expr) { gathers |= exprs_[expr].kind == ExprKind::load; });
  if (gathers || count > kMostTabulatedIterations) return std::nullopt;
  std::vector<Expr> masks;
  int64_t period = count;  // The mask changes only at its multiples.
  int changes = 0;
  for (int64_t at = 0; at < count; ++at) {
    ExprPool::Replacements fixed{{iteration, exprs_.integer(at)}};
    masks.push_back(exprs_.substitute(*async_->mask, fixed));
    if (at == 0 || masks[at] == masks[at - 1]) continue;
    period = std::gcd(period, at);
    ++changes;
  }
  // The loop also asks, in vain, for the iterations just past its end.
  if (changes < 2 || (count + staging_.buffers) / period >= kMaskBits) return std::nullopt;

  const auto word = [&](int64_t value) { return exprs_.integer(value, DType::i32); };
  Expr bits = word(0);
  for (int64_t at = 0; at < count; at += period) {
    const Expr bit = exprs_.apply(Op::where, {masks[at], word(int64_t{1} << at / period), word(0)});
    bits = exprs_.apply(Op::bit_or, {bits, bit});
  }
  const BufferId table =
      lowering_.nest.add_buffer({"masks", Memory::registers, DType::i32, exprs_.count_of(round_)});
  const Expr tap = exprs_.cast(exprs_.quotient(iteration, period), DType::i32);
  const Expr own = exprs_.apply(Op::bit_and, {lowering_.nest.load({table, round_}),
                                              exprs_.apply(Op::shift_left, {word(1), tap})});
  Instruction copy = *async_;
  copy.mask = exprs_.apply(Op::ne, {own, word(0)});
  return Prefetch{
      .start = for_rounds(make_branch(exprs_, {store_.mask, {std::move(copy)}, {}})),
      .masks = Allocate{table, for_rounds({Assign{table, round_, bits, exprs_.boolean(true)}})}};
}

SharedOperand::Prefetch SharedOperand::prefetch() const {
  if (async_) return with_tabulated_masks().value_or(Prefetch{.start = copy()});
  const BufferId registers = lowering_.nest.add_buffer(
      {"fetched", Memory::registers, tile_.type, exprs_.count_of(round_) * tile_.run});
  const Expr slot = exprs_.add(element_, round_, tile_.run);
  return {
      for_elements({registers, slot, store_.value, exprs_.boolean(true)}),
      for_elements({buffer_, store_.index, lowering_.nest.load({registers, slot}), store_.mask}),
      registers};
}

}  // namespace kerntune
