#include "tuner/lower/long_sum.h"

#include <algorithm>
#include <cmath>

namespace kerntune {
namespace {

// A sum of no more terms than this is within the bound in any order.
constexpr int64_t kMostPlainTerms = 4096;
// A longer one leaves room for the errors of joining its lanes, copies and parts.
constexpr int64_t kLongestChain = 2048;
constexpr int64_t kFoldedTerms = 256;
// The drift of so many is less than the error of rounding their sum to 16 bits.
constexpr int64_t kMostPlainTermsOfHalf = 16384;

bool is_stored_as_half(const Pipeline& pipeline, const Stage& stage) {
  const Node& value = pipeline.kernel.nodes[stage.value];
  const DType type = pipeline.kernel.tensors[stage.target].type;
  return (type == DType::f16 || type == DType::bf16) &&
         (stage.value == stage.reduction ||
          (value.op == Op::cast && value.operands[0] == stage.reduction));
}

}  // namespace

std::optional<Carries> carries_of(const Pipeline& pipeline, const Stage& stage,
                                  const StageSchedule& schedule) {
  if (!stage.reduces()) return std::nullopt;
  const Node& reduction = pipeline.kernel.nodes[stage.reduction];
  const Dimension terms{stage.output_rank, static_cast<int>(stage.axes.size()) - 1};
  const int64_t most = schedule.uses_matrix_unit() && is_stored_as_half(pipeline, stage)
                           ? kMostPlainTermsOfHalf
                           : kMostPlainTerms;
  if (reduction.op != Op::sum || reduction.type != DType::f32 ||
      extent_of(pipeline, stage, terms) <= most) {
    return std::nullopt;
  }
  int64_t chain = 1;
  for (int level = static_cast<int>(schedule.loops.size()) - 1; level >= 0; --level) {
    const Loop& loop = schedule.loops[level];
    const bool shares_accumulator =
        loop.role == Role::serial || loop.role == Role::unroll || loop.role == Role::matrix;
    if (!shares_accumulator || !is_reduced(stage, loop.dimension)) continue;
    if (loop.role == Role::serial && chain * loop.extent > kLongestChain) {
      return Carries{level, power_of_two_up_to(kLongestChain / chain)};
    }
    chain *= loop.extent;
  }
  return std::nullopt;
}

Block carry(LoopNest& nest, Place accumulator, Place total, Expr mask) {
  ExprPool& exprs = nest.exprs;
  const int lanes = exprs[accumulator.index].lanes;
  const Place sum{nest.add_buffer({"carried", Memory::registers, DType::f32, lanes, lanes}),
                  lanes > 1 ? exprs.lane(lanes) : exprs.integer(0)};
  const Expr taken = exprs.apply(Op::sub, {nest.load(sum), nest.load(total)});
  const Expr rest = exprs.apply(Op::sub, {nest.load(accumulator), taken});
  // An infinite total would leave NaN behind.
  const Expr is_finite =
      exprs.less(exprs.apply(Op::abs, {nest.load(sum)}), exprs.real(INFINITY, DType::f32));
  return {Allocate{sum.buffer,
                   {Assign{sum.buffer, sum.index,
                           exprs.apply(Op::add, {nest.load(total), nest.load(accumulator)}), mask},
                    Assign{accumulator.buffer, accumulator.index,
                           exprs.apply(Op::where, {is_finite, rest, exprs.zero(DType::f32)}), mask},
                    Assign{total.buffer, total.index, nest.load(sum), mask}}}};
}

Assign carry_back(LoopNest& nest, Place accumulator, Place total, Expr mask) {
  const Expr sum = nest.exprs.apply(Op::add, {nest.load(total), nest.load(accumulator)});
  return {accumulator.buffer, accumulator.index, sum, mask};
}

Expr starts_period(ExprPool& exprs, const Carries& carries, Expr iteration) {
  return exprs.apply(Op::eq, {exprs.modulo(iteration, carries.period), exprs.integer(0)});
}

Block in_periods(ExprPool& exprs, const Carries& carries, For loop, int64_t extent, Block before) {
  const int64_t periods = ceil_div(extent, carries.period);
  const Expr period = exprs.variable("period", {0, periods - 1});
  loop.begin = exprs.add(loop.begin, period, carries.period);
  loop.end = exprs.apply(Op::minimum, {exprs.offset(loop.begin, carries.period), loop.end});
  append(before, make_loop(exprs, std::move(loop)));
  return make_loop(exprs,
                   {period, exprs.integer(0), exprs.integer(periods), false, std::move(before)});
}

Expr fold_in_blocks(ExprPool& exprs, Op op, Expr variable, Expr start, Expr term) {
  const int64_t count = exprs.count_of(variable);
  if (op != Op::add || exprs[term].type != DType::f32 || count <= kFoldedTerms) {
    return exprs.fold(op, variable, start, term);
  }
  const std::string name = exprs.name_of_variable(exprs[variable]);
  const auto sum_from = [&](Expr first, int64_t terms) {
    const Expr step = exprs.variable(name, {0, terms - 1});
    ExprPool::Replacements moved{{variable, exprs.add(first, step)}};
    return exprs.fold(op, step, start, exprs.substitute(term, moved));
  };
  const Expr block = exprs.variable(name, {0, count / kFoldedTerms - 1});
  const Expr blocks = fold_in_blocks(exprs, op, block, start,
                                     sum_from(exprs.scale(block, kFoldedTerms), kFoldedTerms));
  const int64_t rest = count % kFoldedTerms;
  return rest == 0 ? blocks
                   : exprs.apply(op, {blocks, sum_from(exprs.integer(count - rest), rest)});
}

}  // namespace kerntune
