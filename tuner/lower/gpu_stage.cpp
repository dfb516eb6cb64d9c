// A stage's launches on a GPU. Every loop's bounds are the same for all threads of a block, so a
// barrier may stand anywhere; what differs between threads is in masks.
#include <algorithm>
#include <utility>

#include "tuner/lower/group_reduction.h"
#include "tuner/lower/long_sum.h"
#include "tuner/lower/matrix_result.h"
#include "tuner/lower/passes.h"
#include "tuner/lower/staged_loop.h"

namespace kerntune {
namespace {

// The threads of a block that combines the parts of a split reduction.
constexpr int64_t kCombiningThreads = 256;
// More of a long sum's totals would crowd out its accumulators, so they go to local memory.
constexpr int64_t kMostTotalsInRegisters = 32;

class GpuStageBuilder {
 public:
  // The cursor enters a block's threads after the serial loops, since copies share them out anew.
  GpuStageBuilder(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule)
      : lowering_(lowering), stage_(stage), schedule_(schedule) {
    int64_t stride = exprs_.count_of(block_number_);
    for (int level = 0; level < grid_; ++level) {
      const Loop& loop = schedule.loops[level];
      stride /= loop.extent;
      cursor_.enter_once(loop, exprs_.modulo(exprs_.quotient(block_number_, stride), loop.extent));
    }
    has_work_ = stage.placed ? always() : cursor_.all_before_end([&](const Loop& loop) {
      return !is_reduced(stage, loop.dimension);
    });
    for (int level = serial_; level <= tile_; ++level) {
      for (const Staging& staging : schedule.stagings) {
        if (staging.level == level)
          staged_.emplace_back(lowering, stage, schedule, staging, cursor_, thread_);
      }
      if (level < tile_) cursor_.enter(schedule.loops[level]);
    }
    for (int level = grid_; level < serial_; ++level) {
      cursor_.enter(schedule.loops[level], value_of(exprs_, block_.digits[level - grid_], thread_));
    }
    for (const Loop& loop : schedule.loops) {
      if (loop.role == Role::unroll || loop.role == Role::upcast) cursor_.enter(loop);
    }
  }

  PlacedCode build() const {
    // Accumulators live from just inside the last output loop.
    int level = tile_;
    while (level > serial_ && is_reduced(stage_, schedule_.loops[level - 1].dimension)) --level;
    Block body = !stage_.reduces()
                     ? if_active(cursor_.wrap_tile(is_upcast, {result_.store(cursor_, term())}))
                 : schedule_.uses_matrix_unit() ? multiply_matrices(level)
                                                : accumulate(level);
    body = wrap_serial(serial_, level, std::move(body));
    if (stage_.placed) return {mapped(staged_at(serial_), &SharedOperand::copy), std::move(body)};
    body = after_copies(staged_at(serial_), false, std::move(body));
    body = cursor_.wrap(0, grid_, make_branch(exprs_, {has_work_, std::move(body), {}}));
    nest_.launches.push_back({{block_number_}, std::move(body), thread_});
    if (result_.parts() > 1) combine_parts();
    return {};
  }

 private:
  Expr always() const { return exprs_.boolean(true); }

  // A group's block may have more threads than this stage. They repeat its work, and store nothing.
  Block if_active(Block stores) const {
    return make_branch(
        exprs_, {exprs_.less(thread_, exprs_.integer(block_.threads)), std::move(stores), {}});
  }

  Block if_needed(int level, Block loops) const {
    Cursor cursor = cursor_;
    for (const Loop& loop : schedule_.loops) {
      if (loop.role == Role::matrix) cursor.enter(loop);
    }
    return result_.if_needed(cursor, grid_ + level - serial_, thread_, std::move(loops));
  }

  std::vector<const SharedOperand*> staged_at(int level) const {
    std::vector<const SharedOperand*> operands;
    for (const SharedOperand& operand : staged_) {
      if (operand.staging().level == level) operands.push_back(&operand);
    }
    return operands;
  }

  // `body` within the schedule's serial loops `first` up to `end`, and the copies inside each.
  // The overlap is for the innermost of them.
  Block wrap_serial(int first, int end, Block body, std::optional<Overlap> overlap = {}) const {
    for (int level = end - 1; level >= first; --level) {
      const std::vector<const SharedOperand*> operands = staged_at(level + 1);
      For loop = cursor_.entered()[grid_ + level - serial_].header;
      if (!operands.empty() && operands[0]->staging().buffers > 1) {
        loop.body = std::move(body);
        body = pipelined(nest_, operands, level > serial_, std::move(loop),
                         std::exchange(overlap, std::nullopt));
      } else {
        loop.body = after_copies(operands, true, std::move(body));
        body = make_loop(exprs_, std::move(loop));
      }
    }
    return body;
  }

  Expr term() const {
    std::map<NodeId, Expr> known;
    for (const SharedOperand& operand : staged_) {
      known.emplace(operand.node(), nest_.load(operand.place_at(cursor_)));
    }
    return translate(lowering_, stage_.body, cursor_.axis_values(), std::move(known));
  }

  // Whether terms past the dimension's end are 0 * 0, and so need no mask.
  bool tail_vanishes(Dimension dimension) const {
    const auto factors = summed_factors(lowering_.pipeline, stage_);
    const auto is_zero = [&](int operand) {
      return std::ranges::count(schedule_.stagings, operand, &Staging::operand) > 0 &&
             depends(lowering_.pipeline, stage_, stage_.operands[operand], dimension);
    };
    return factors && is_zero(factors->first) && is_zero(factors->second);
  }

  // `tile` within the serial loops from `level` on, with `carry` wherever it is due.
  Block wrap_with_carries(int level, Block tile, const Carries& carries, Block carry,
                          const std::optional<Overlap>& overlap) const {
    const int inside = carries.level + 1;
    auto [loop, header, digit] = cursor_.entered()[grid_ + carries.level - serial_];
    header.body = wrap_serial(inside, tile_, std::move(tile), overlap);
    if (staged_at(inside).empty()) {
      return wrap_serial(
          level, carries.level,
          in_periods(exprs_, carries, std::move(header), loop.extent, std::move(carry)));
    }
    // Cutting this loop would interrupt its copies.
    Block body = make_branch(exprs_, {starts_period(exprs_, carries, digit), std::move(carry), {}});
    append(body, std::move(header.body));
    return wrap_serial(level, inside, std::move(body), inside == tile_ ? overlap : std::nullopt);
  }

  // Starts the accumulators, adds `tile` to them in the serial loops from `level` on, and ends.
  Block reduce(int level, BufferId accumulators, Block tile, Block end,
               const std::optional<Overlap>& overlap = {}) const {
    const int64_t count = nest_.buffers[accumulators].elements;
    const Expr each = exprs_.variable("sum", {0, count - 1});
    const auto for_each = [&](Block body) { return make_unrolled(exprs_, each, std::move(body)); };
    Block block = for_each({Assign{accumulators, each, result_.identity(), always()}});
    if (const auto carries = carries_of(lowering_.pipeline, stage_, schedule_)) {
      const Place accumulator{accumulators, each};
      const Place total{nest_.add_buffer({.label = "total",
                                          .memory = Memory::registers,
                                          .elements = count,
                                          .spilled = count > kMostTotalsInRegisters}),
                        each};
      Block sum = for_each({Assign{total.buffer, each, result_.identity(), always()}});
      append(sum,
             if_needed(level, wrap_with_carries(
                                  level, std::move(tile), *carries,
                                  for_each(carry(nest_, accumulator, total, always())), overlap)));
      append(sum, for_each({carry_back(nest_, accumulator, total, always())}));
      block.emplace_back(Allocate{total.buffer, std::move(sum)});
    } else {
      append(block, if_needed(level, wrap_serial(level, tile_, std::move(tile), overlap)));
    }
    append(block, std::move(end));
    return {Allocate{accumulators, std::move(block)}};
  }

  Block multiply_matrices(int level) const {
    const MatrixLayout layout(lowering_, stage_, schedule_, cursor_, thread_);
    // Both factors are copied anew, and ahead, in each iteration of the reduction's innermost loop.
    const bool may_overlap =
        level < tile_ && staged_at(tile_).size() == 2 && staged_[0].staging().buffers > 1 &&
        comes_round(exprs_, cursor_.entered()[grid_ + tile_ - 1 - serial_].header,
                    staged_[0].staging().buffers);
    auto [body, overlap, registers] = MatrixTile(layout, staged_).multiply(may_overlap);
    Block block = reduce(level, layout.sums, std::move(body),
                         if_active(deliver_matrices(layout, result_)), overlap);
    for (const BufferId buffer : registers) block = {Allocate{buffer, std::move(block)}};
    return block;
  }

  // Outputs past an axis's end are computed from masked loads, and only never stored.
  Block accumulate(int level) const {
    const Cursor::Slot slot = cursor_.slot(0, is_upcast);
    const BufferId registers =
        nest_.add_buffer({"acc", Memory::registers, result_.type(), slot.count});
    const Expr accumulator = nest_.load({registers, slot.index});
    const Expr counts = cursor_.all_valid([&](const Loop& loop) {
      return is_reduced(stage_, loop.dimension) && !tail_vanishes(loop.dimension);
    });
    const Assign update{registers, slot.index, result_.accumulate(accumulator, term()), counts};
    Block step = cursor_.wrap_tile([](const Loop&) { return true; }, {update});
    return reduce(level, registers, std::move(step),
                  deliver(result_.total_of(cursor_, accumulator), level > serial_));
  }

  Block deliver(Expr total, bool repeats) const {
    const auto is_output = [&](const Loop& loop) {
      return is_upcast(loop) && !is_reduced(stage_, loop.dimension);
    };
    if (schedule_.count(Role::group) == 1) {
      return if_active(cursor_.wrap_tile(is_output, {result_.deliver(cursor_, total)}));
    }
    const Cursor::Slot slot = cursor_.slot(0, is_output);
    const BufferId totals =
        nest_.add_buffer({"total", Memory::registers, result_.type(), slot.count});
    const Assign store = result_.deliver(cursor_, nest_.load({totals, slot.index}));
    Block block = cursor_.wrap_tile(is_output, {Assign{totals, slot.index, total, always()}});
    append(block, reduce_over_group(nest_, result_, block_, thread_, totals, repeats,
                                    cursor_.wrap_tile(is_output, {store})));
    return {Allocate{totals, std::move(block)}};
  }

  // The second launch of a split reduction. Where outputs are few, a group shares each.
  void combine_parts() const {
    const DeviceLimits& limits = lowering_.target.limits;
    const int64_t outputs = result_.outputs();
    const int64_t threads = std::min<int64_t>(kCombiningThreads, limits.block_threads);
    const bool are_few = outputs < threads * limits.compute_units;
    const int64_t locals = std::min({outputs, threads, are_few ? kWarpThreads : threads});
    const int64_t group = power_of_two_up_to(std::min(threads / locals, result_.parts()));
    const Dimension all{0, stage_.output_rank - 1};
    const Loop local{all, 1, locals, Role::local};
    const ThreadBlock block =
        thread_block_of({{{}, 1, group, Role::group}, local}, lowering_.target);
    const Expr number = exprs_.variable("block", {0, ceil_div(outputs, locals) - 1});
    const Expr thread = exprs_.variable("thread", {0, block.threads - 1});

    Cursor cursor(lowering_, stage_);
    if (outputs > 1) {
      cursor.enter({all, locals, exprs_.count_of(number), Role::grid}, number);
      cursor.enter(local, value_of(exprs_, block.digits[1], thread));
    }
    const Expr step = exprs_.variable("part", {0, ceil_div(result_.parts(), group) - 1});
    const Expr part = exprs_.add(value_of(exprs_, block.digits[0], thread), step, group);
    const Expr exists = exprs_.less(part, exprs_.integer(result_.parts()));
    const Expr value = exprs_.apply(
        Op::where, {exists, result_.load_part(cursor, part, exists), result_.identity()});

    const BufferId total = nest_.add_buffer({"total", Memory::registers, result_.type()});
    const Expr first = exprs_.integer(0);
    Block body{Assign{total, first,
                      fold_in_blocks(exprs_, result_.combiner(), step, result_.identity(), value),
                      always()}};
    append(body, reduce_over_group(nest_, result_, block, thread, total, false,
                                   {result_.finish(cursor, nest_.load({total, first}))}));
    nest_.launches.push_back({{number}, {Allocate{total, std::move(body)}}, thread});
  }

  const Lowering& lowering_;
  LoopNest& nest_ = lowering_.nest;
  ExprPool& exprs_ = nest_.exprs;
  const Stage& stage_;
  const StageSchedule& schedule_;
  StageResult result_{lowering_, stage_, schedule_};
  ThreadBlock block_ = thread_block_of(schedule_.loops, lowering_.target);
  Expr block_number_ =
      exprs_.variable("block", {0, static_cast<int64_t>(schedule_.count(Role::grid)) - 1});
  Expr thread_ =
      lowering_.thread ? *lowering_.thread : exprs_.variable("thread", {0, block_.threads - 1});
  Cursor cursor_{lowering_, stage_};  // Within all the loops but a matrix's.
  // Where in the schedule the serial loops start, the grid ends, and the tile starts.
  int serial_ = schedule_.parallel_loops();
  int grid_ = serial_ - static_cast<int>(block_.digits.size());
  int tile_ = schedule_.outer_loops();
  Expr has_work_{};  // False for the spare blocks of an axis with several grid digits.
  std::vector<SharedOperand> staged_;
};

}  // namespace

PlacedCode build_gpu_stage(const Lowering& lowering, const Stage& stage,
                           const StageSchedule& schedule) {
  return GpuStageBuilder(lowering, stage, schedule).build();
}

}  // namespace kerntune
