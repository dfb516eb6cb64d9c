#include "tuner/lower/shared_operand.h"

namespace kerntune {
namespace {

constexpr int64_t kMostUnrolledElements = 64;
constexpr int kLeastAsyncBytes = 4;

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
      node_(stage.operands[staging.operand]),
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

bool SharedOperand::gathers() const {
  int loads = 0;
  for_each_expr(exprs_, {store_},
                [&](Expr expr) { loads += exprs_[expr].kind == ExprKind::load ? 1 : 0; });
  return loads > 1;
}

Place SharedOperand::place_at(const Cursor& cursor) const {
  Expr index = exprs_.integer(0);
  if (staging_.buffers > 1) {
    const Expr iteration = outside_.entered().back().header.variable;
    index = exprs_.scale(exprs_.modulo(iteration, staging_.buffers), tile_.elements);
  }
  for (const auto& [dimension, span, pitch] : tile_.sides) {
    const Expr within = exprs_.add(cursor.position(dimension), outside_.position(dimension), -1);
    index = exprs_.add(index, within, pitch);
  }
  return {buffer_, index};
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
  const Expr valid = cursor.all_valid(
      [&](const Loop& loop) { return depends(lowering_.pipeline, stage_, node_, loop.dimension); });
  const Expr value = translate(lowering_, node_, cursor.axis_values());
  store_ = {buffer_, place_at(cursor).index,
            zero_unless(exprs_, exprs_.both(valid, has_work), value), has_work};
}

// One instruction moves a run, if that is contiguous, aligned, and valid or not as a whole.
std::optional<Instruction> SharedOperand::as_async_copy() const {
  const ExprNode& load = exprs_[store_.value];
  const int64_t bytes = tile_.run * bytes_of(tile_.type);
  if (load.kind != ExprKind::load || load.cast_to != tile_.type || bytes < kLeastAsyncBytes ||
      lowering_.nest.buffers[load.integer].memory == Memory::shared) {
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

SharedOperand::Prefetch SharedOperand::prefetch() const {
  if (async_) return {copy(), {}, std::nullopt};
  const BufferId registers = lowering_.nest.add_buffer(
      {"fetched", Memory::registers, tile_.type, exprs_.count_of(round_) * tile_.run});
  const Expr slot = exprs_.add(element_, round_, tile_.run);
  return {
      for_elements({registers, slot, store_.value, exprs_.boolean(true)}),
      for_elements({buffer_, store_.index, lowering_.nest.load({registers, slot}), store_.mask}),
      registers};
}

}  // namespace kerntune
