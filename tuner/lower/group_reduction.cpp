#include "tuner/lower/group_reduction.h"

namespace kerntune {
namespace {

// How many parts one thread combines in a round. Few enough are not worth another barrier.
int64_t fan_in(int64_t parts) {
  if (parts <= 32) return parts;
  for (int64_t factor = 16; factor > 1; --factor) {
    if (parts % factor == 0) return factor;
  }
  return parts;
}

}  // namespace

Expr value_of(ExprPool& exprs, const ThreadDigit& digit, Expr thread) {
  return exprs.modulo(exprs.quotient(thread, digit.stride), digit.extent);
}

Block reduce_over_group(LoopNest& nest, const StageResult& result, const ThreadBlock& block,
                        Expr thread, BufferId totals, bool repeats, Block use) {
  ExprPool& exprs = nest.exprs;
  const Expr always = exprs.boolean(true);
  const int64_t outputs = nest.buffers[totals].elements;
  const Expr output = exprs.variable("output", {0, outputs - 1});
  const Expr total = nest.load(totals, output, always);
  const auto for_outputs = [&](const Assign& store) {
    return make_unrolled(exprs, output, {store});
  };

  Block steps;
  // For the threads that it has shuffled with. A fused block may have threads to spare.
  Expr speaks = exprs.less(thread, exprs.integer(block.threads));
  Expr part = exprs.integer(0);
  Expr local = exprs.integer(0);
  int64_t locals = 1;
  for (const ThreadDigit& digit : block.digits) {
    const Expr value = value_of(exprs, digit, thread);
    if (!digit.is_group) {
      local = exprs.add(value, local, digit.extent);
      locals *= digit.extent;
      continue;
    }
    for (int64_t distance = 1; distance < digit.shuffled; distance *= 2) {
      const Expr other = exprs.exchange(total, static_cast<int>(distance * digit.stride));
      append(steps, for_outputs({totals, output, result.combine(total, other), always}));
    }
    speaks = exprs.both(speaks, exprs.less(exprs.modulo(value, digit.shuffled), exprs.integer(1)));
    part = exprs.add(exprs.quotient(value, digit.shuffled), part, digit.extent / digit.shuffled);
  }
  const auto in_first_parts = [&](int64_t count, Block body) {
    const Expr chosen = exprs.both(speaks, exprs.less(part, exprs.integer(count)));
    append(steps, make_branch(exprs, {chosen, std::move(body), {}}));
  };

  const int64_t all_parts = block.unshuffled_parts();
  if (all_parts > 1) {
    const BufferId slots =
        nest.add_buffer({"group", Memory::shared, result.type(), block.shared_slots() * outputs});
    const Expr own = exprs.add(local, exprs.add(part, output, all_parts), locals);
    if (repeats) steps.emplace_back(Instruction{Opcode::barrier});
    for (int64_t parts = all_parts; parts > 1; parts /= fan_in(parts)) {
      in_first_parts(parts, for_outputs({slots, own, total, always}));
      steps.emplace_back(Instruction{Opcode::barrier});
      const int64_t remaining = parts / fan_in(parts);
      const Expr other = exprs.variable("part", {0, fan_in(parts) - 1});
      const Expr term = nest.load(slots, exprs.add(own, other, remaining * locals), always);
      in_first_parts(
          remaining,
          for_outputs({totals, output,
                       exprs.fold(result.combiner(), other, result.identity(), term), always}));
    }
  }
  in_first_parts(1, std::move(use));
  return steps;
}

}  // namespace kerntune
