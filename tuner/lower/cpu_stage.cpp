// A stage's launches on a CPU.
#include <algorithm>

#include "tuner/lower/long_sum.h"
#include "tuner/lower/pack.h"
#include "tuner/lower/passes.h"
#include "tuner/lower/stage_result.h"

namespace kerntune {
namespace {

class CpuStageBuilder {
 public:
  CpuStageBuilder(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule)
      : lowering_(lowering), stage_(stage), schedule_(schedule) {
    for (int level = 0; level <= depth_; ++level) {
      for (const Staging& staging : schedule.stagings) {
        if (staging.level == level)
          packed_.emplace_back(lowering, stage, schedule, staging, cursor_);
      }
      if (level < depth_) cursor_.enter(schedule.loops[level]);
    }
  }

  PlacedCode build() && {
    if (schedule_.streams) nest_.buffers[lowering_.tensor_buffers[stage_.target]].streamed = true;
    for (const PackedOperand& operand : packed_) {
      if (operand.is_shared()) nest_.launches.push_back(operand.copy());
    }
    std::map<NodeId, Expr> known;
    for (const PackedOperand& operand : packed_)
      known.emplace(operand.node(), operand.read(cursor_));
    const Expr body = translate(lowering_, stage_.body, cursor_.axis_values(), std::move(known));

    if (!stage_.reduces()) {
      add_launch(tile_, with_prefetches(
                            body, cursor_.wrap(tile_, depth_, {result_.store(cursor_, body)})));
      return std::move(placed_);
    }
    // Accumulators live from just inside the last output loop.
    int level = tile_;
    while (level > threads_ && reduced(schedule_.loops[level - 1])) --level;
    add_launch(level, accumulate(level, body));
    if (result_.parts() > 1) combine_parts();
    return std::move(placed_);
  }

 private:
  bool reduced(const Loop& loop) const { return is_reduced(stage_, loop.dimension); }
  Expr always() const { return exprs_.boolean(true); }

  // Before `tile`, asks for what `value` will read of the arguments in the group's next tile.
  // Outside a group, it asks for the next block of prepared operands.
  Block with_prefetches(Expr value, Block tile) const {
    if (!stage_.placed) {
      for (const PackedOperand& operand : packed_) {
        if (schedule_.prefetches) append(tile, operand.prefetch(cursor_));
      }
      return tile;
    }
    const auto moves = [&](Expr counter) { return exprs_.count_of(counter) > 1; };
    const std::vector<Expr>& counters = lowering_.counters;
    // The last is the part's. An online group's next tile is its next block.
    const auto innermost = schedule_.prefetches
                               ? std::find_if(counters.rbegin() + 1, counters.rend(), moves)
                               : counters.rend();
    if (innermost == counters.rend()) return tile;
    std::vector<Expr> loads;
    for_each_expr(exprs_, {Assign{0, value, value, value}}, [&](Expr expr) {
      if (exprs_[expr].kind == ExprKind::load) loads.push_back(expr);
    });
    Block block;
    for (const Expr load : loads) {
      const auto buffer = static_cast<BufferId>(exprs_[load].integer);
      LinearForm next = exprs_.form_of(exprs_[load].operands[0]);
      std::erase_if(next.terms,
                    [&](const auto& term) { return exprs_[term.first].kind == ExprKind::lane; });
      const auto is_counter = [&](const auto& term) {
        return std::ranges::count(counters, term.first) > 0 ||
               std::ranges::any_of(cursor_.entered(), [&](const auto& loop) {
                 return loop.header.variable == term.first;
               });
      };
      if (nest_.buffers[buffer].memory != Memory::argument || next.coefficient(*innermost) == 0 ||
          !std::ranges::all_of(next.terms, is_counter)) {
        continue;
      }
      next.offset += next.coefficient(*innermost);
      block.emplace_back(Instruction{Opcode::prefetch, {{buffer, exprs_.linear(std::move(next))}}});
    }
    block = cursor_.wrap(tile_, depth_, std::move(block));
    append(block, std::move(tile));
    return block;
  }

  Block after_copies(int level, Block body) const {
    Block block;
    for (const PackedOperand& operand : packed_) {
      if (operand.level() == level && !operand.is_shared()) append(block, operand.copy().body);
    }
    append(block, std::move(body));
    return block;
  }

  // `body` within loops `first` up to `end`, and the copies that stand inside each.
  Block wrap_with_copies(int first, int end, Block body) const {
    for (int level = end; level > first; --level) {
      body = cursor_.wrap(level - 1, level, after_copies(level, std::move(body)));
    }
    return body;
  }

  void add_launch(int level, Block body) {
    body = wrap_with_copies(threads_, level, std::move(body));
    if (!stage_.placed) {
      nest_.launches.push_back(cursor_.launch(threads_, after_copies(threads_, std::move(body))));
      nest_.launches.back().uneven = stage_.needed >= 0;
      return;
    }
    for (const PackedOperand& operand : packed_) {
      if (operand.level() == 0) placed_.copies.push_back(operand.copy().body);
    }
    placed_.body = std::move(body);
  }

  static bool has_accumulator(const Loop& loop) { return loop.role >= Role::upcast; }
  Expr outputs_live() const {
    return cursor_.all_live([&](const Loop& loop) { return !reduced(loop); });
  }

  // Each accumulator's place in new registers.
  Place in_registers(const std::string& label, bool spilled) const {
    const Cursor::Slot slot = cursor_.slot(tile_, has_accumulator);
    return {nest_.add_buffer({.label = label,
                              .memory = Memory::registers,
                              .type = result_.type(),
                              .elements = slot.count,
                              .lanes = exprs_[slot.index].lanes,
                              .spilled = spilled}),
            slot.index};
  }

  // The same in scratch, for all the accumulators that the loops from `level` on go through.
  Place in_scratch(const std::string& label, int level) const {
    const Cursor::Slot slot = cursor_.slot(
        level, [&](const Loop& loop) { return !reduced(loop) || has_accumulator(loop); });
    return {nest_.add_buffer({label, threads_ > 0 ? Memory::thread_scratch : lowering_.tile_memory,
                              result_.type(), slot.count}),
            slot.index};
  }

  Block for_accumulators(Block body) const {
    return cursor_.wrap_tile(has_accumulator, std::move(body));
  }
  Block set_all(Place place, Expr value) const {
    return for_accumulators({Assign{place.buffer, place.index, value, outputs_live()}});
  }

  // Whether the reduction's loops from `first` up to `end` are all in their first or last
  // iteration.
  Expr all_at(bool last, int first, int end) const {
    Expr all = always();
    for (int level = end - 1; level >= first; --level) {
      const auto& [loop, header, digit] = cursor_.entered()[level];
      if (!reduced(loop)) continue;
      all = exprs_.both(all,
                        last ? exprs_.apply(Op::eq, {exprs_.offset(header.variable, 1), header.end})
                             : exprs_.apply(Op::eq, {header.variable, header.begin}));
    }
    return all;
  }

  // Adds one tile of terms.
  Block update(Place accumulator, Expr term) const {
    // Spare lanes of a reduction add its identity. Zeroing their inputs would break max and exp.
    if (depth_ > 0 && schedule_.loops.back().role == Role::vector &&
        reduced(schedule_.loops.back())) {
      term = exprs_.apply(
          Op::where, {cursor_.valid(schedule_.loops.back().dimension), term, result_.identity()});
    }
    const Expr terms_live = cursor_.all_live([&](const Loop& loop) { return reduced(loop); });
    return cursor_.wrap(tile_, depth_,
                        {Assign{accumulator.buffer, accumulator.index,
                                result_.accumulate(nest_.load(accumulator), term),
                                exprs_.both(outputs_live(), terms_live)}});
  }

  // `tile` within the loops from `level` on, with `carry` wherever it is due.
  Block wrap_with_carries(int level, Block tile, const Carries& carries, Block carry) const {
    const int inside = carries.level + 1;
    const auto& [loop, header, digit] = cursor_.entered()[carries.level];
    if (carries.level < level) {
      const Expr due =
          exprs_.both(starts_period(exprs_, carries, digit), all_at(false, inside, level));
      Block block = make_branch(exprs_, {due, std::move(carry), {}});
      append(block, wrap_with_copies(level, tile_, std::move(tile)));
      return block;
    }
    For whole = header;
    whole.body = after_copies(inside, wrap_with_copies(inside, tile_, std::move(tile)));
    return wrap_with_copies(
        level, carries.level,
        in_periods(exprs_, carries, std::move(whole), loop.extent, std::move(carry)));
  }

  Block accumulate(int level, Expr term) {
    // Reduction loops outside the accumulators' level leave partial results between their blocks.
    int outermost = threads_;
    while (outermost < level && !reduced(schedule_.loops[outermost])) ++outermost;
    const bool is_blocked = outermost < level;

    const Place accumulator = in_registers("acc", false);
    std::vector<BufferId> registers{accumulator.buffer};
    Block start = set_all(accumulator, result_.identity());
    Block loops = with_prefetches(term, update(accumulator, term));
    Block end;
    if (const auto carries = carries_of(lowering_.pipeline, stage_, schedule_)) {
      const Place total = is_blocked ? in_scratch("total", outermost) : in_registers("total", true);
      if (!is_blocked) registers.push_back(total.buffer);
      append(start, set_all(total, result_.identity()));
      loops = wrap_with_carries(level, std::move(loops), *carries,
                                for_accumulators(carry(nest_, accumulator, total, outputs_live())));
      end = for_accumulators({carry_back(nest_, accumulator, total, outputs_live())});
    } else {
      loops = wrap_with_copies(level, tile_, std::move(loops));
    }
    append(end,
           cursor_.wrap_tile(
               [&](const Loop& loop) { return !reduced(loop); },
               {result_.deliver(cursor_, result_.total_of(cursor_, nest_.load(accumulator)))}));
    if (is_blocked) {
      const Place partial = in_scratch("partial", outermost);
      start = make_branch(exprs_, {all_at(false, threads_, level), std::move(start),
                                   set_all(accumulator, nest_.load(partial))});
      end = make_branch(exprs_, {all_at(true, threads_, level), std::move(end),
                                 set_all(partial, nest_.load(accumulator))});
    }
    append(start, result_.if_needed(cursor_, level, std::nullopt, std::move(loops)));
    append(start, std::move(end));
    for (const BufferId buffer : registers) start = {Allocate{buffer, std::move(start)}};
    return start;
  }

  // The second launch of a split reduction.
  void combine_parts() {
    Cursor cursor(lowering_, stage_);
    const int64_t outputs = result_.outputs();
    const Dimension all{0, stage_.output_rank - 1};
    const int64_t lanes = lowering_.target.limits.vector_bytes / bytes_of(result_.type());
    if (outputs >= lanes) {
      cursor.enter({all, lanes, ceil_div(outputs, lanes)});
      cursor.enter({all, 1, lanes, Role::vector});
    } else if (outputs > 1) {
      cursor.enter({all, 1, outputs});
    }
    const Expr part = exprs_.variable("part", {0, result_.parts() - 1});
    const Expr total = fold_in_blocks(exprs_, result_.combiner(), part, result_.identity(),
                                      result_.load_part(cursor, part, always()));
    nest_.launches.push_back({{},
                              cursor.wrap(0, static_cast<int>(cursor.entered().size()),
                                          {result_.finish(cursor, total)})});
  }

  const Lowering& lowering_;
  LoopNest& nest_ = lowering_.nest;
  ExprPool& exprs_ = nest_.exprs;
  const Stage& stage_;
  const StageSchedule& schedule_;
  StageResult result_{lowering_, stage_, schedule_};
  Cursor cursor_{lowering_, stage_};  // Within all the loops.
  // Where in the list of loops the threads end, the tile starts, and all end.
  int threads_ = schedule_.parallel_loops();
  int tile_ = schedule_.outer_loops();
  int depth_ = static_cast<int>(schedule_.loops.size());
  std::vector<PackedOperand> packed_;
  PlacedCode placed_;
};

}  // namespace

PlacedCode build_cpu_stage(const Lowering& lowering, const Stage& stage,
                           const StageSchedule& schedule) {
  return CpuStageBuilder(lowering, stage, schedule).build();
}

}  // namespace kerntune
