// A stage's launches on a CPU.
#include "tuner/lower/build_stage.h"
#include "tuner/lower/pack.h"
#include "tuner/lower/stage_result.h"

namespace kerntune {
namespace {

class CpuStageBuilder {
 public:
  CpuStageBuilder(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule)
      : lowering_(lowering),
        nest_(lowering.nest),
        exprs_(lowering.nest.exprs),
        stage_(stage),
        schedule_(schedule),
        result_(lowering, stage, schedule),
        cursor_(lowering, stage),
        threads_(schedule.parallel_loops()),
        tile_(schedule.outer_loops()),
        depth_(static_cast<int>(schedule.loops.size())) {
    for (int level = 0; level <= depth_; ++level) {
      for (const Staging& staging : schedule.stagings) {
        if (staging.level == level)
          packed_.emplace_back(lowering, stage, schedule, staging, cursor_);
      }
      if (level < depth_) cursor_.enter(schedule.loops[level]);
    }
  }

  void build() {
    nest_.buffers[lowering_.tensor_buffers[stage_.target]].streamed = schedule_.streams;
    for (const PackedOperand& operand : packed_) {
      if (operand.is_shared()) nest_.launches.push_back(operand.copy());
    }
    std::map<NodeId, Expr> known;
    for (const PackedOperand& operand : packed_)
      known.emplace(operand.node(), operand.read(cursor_));
    const Expr body = translate(lowering_, stage_.body, cursor_.axis_values(), std::move(known));

    if (!stage_.reduces()) {
      add_launch(tile_, cursor_.wrap(tile_, depth_, {result_.store(cursor_, body)}));
      return;
    }
    // Accumulators live from just inside the last output loop.
    int level = tile_;
    while (level > threads_ && reduced(schedule_.loops[level - 1])) --level;
    add_launch(level, accumulate(level, body));
    if (result_.parts() > 1) combine_parts();
  }

 private:
  bool reduced(const Loop& loop) const { return is_reduced(stage_, loop.dimension); }
  Expr always() const { return exprs_.boolean(true); }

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
    Block all = after_copies(threads_, wrap_with_copies(threads_, level, std::move(body)));
    nest_.launches.push_back(cursor_.launch(threads_, std::move(all)));
  }

  Block accumulate(int level, Expr term) {
    const auto has_accumulator = [](const Loop& loop) { return loop.role >= Role::upcast; };
    const auto is_output = [&](const Loop& loop) { return !reduced(loop); };
    const Cursor::Slot slot = cursor_.slot(tile_, has_accumulator);
    const BufferId registers = nest_.add_buffer(
        {"acc", Memory::registers, result_.type(), slot.count, exprs_[slot.index].lanes});
    const Expr accumulator = nest_.load(registers, slot.index, always());
    const Expr live = cursor_.all_live(is_output);
    const auto set_all = [&](Expr value) {
      return cursor_.wrap_tile(has_accumulator, {Assign{registers, slot.index, value, live}});
    };

    Block start = set_all(result_.identity());
    Block end = cursor_.wrap_tile(
        is_output, {result_.deliver(cursor_, result_.total_of(cursor_, accumulator))});

    // Reduction loops outside the accumulators' level leave partial results between their blocks.
    Expr is_first = always();
    Expr is_last = always();
    int outermost = level;
    for (int outer = level - 1; outer >= threads_; --outer) {
      const auto& [loop, header, digit] = cursor_.entered()[outer];
      if (!reduced(loop)) continue;
      outermost = outer;
      is_first = exprs_.both(is_first, exprs_.apply(Op::eq, {header.variable, header.begin}));
      is_last = exprs_.both(is_last,
                            exprs_.apply(Op::eq, {exprs_.offset(header.variable, 1), header.end}));
    }
    if (outermost < level) {
      const Cursor::Slot kept = cursor_.slot(
          outermost, [&](const Loop& loop) { return is_output(loop) || has_accumulator(loop); });
      const BufferId partial =
          nest_.add_buffer({"partial", threads_ > 0 ? Memory::thread_scratch : Memory::scratch,
                            result_.type(), kept.count});
      start = make_branch(
          exprs_, {is_first, std::move(start), set_all(nest_.load(partial, kept.index, always()))});
      end = make_branch(
          exprs_,
          {is_last, std::move(end),
           cursor_.wrap_tile(has_accumulator, {Assign{partial, kept.index, accumulator, live}})});
    }

    // Spare lanes of a reduction add its identity. Zeroing their inputs would break max and exp.
    if (depth_ > 0 && schedule_.loops.back().role == Role::vector &&
        reduced(schedule_.loops.back())) {
      term = exprs_.apply(
          Op::where, {cursor_.valid(schedule_.loops.back().dimension), term, result_.identity()});
    }
    const Assign update{
        registers, slot.index, result_.combine(accumulator, term),
        exprs_.both(live, cursor_.all_live([&](const Loop& loop) { return reduced(loop); }))};
    append(start, wrap_with_copies(level, tile_, cursor_.wrap(tile_, depth_, {update})));
    append(start, std::move(end));
    return {Allocate{registers, std::move(start)}};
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
    const Expr total = exprs_.fold(result_.combiner(), part, result_.identity(),
                                   result_.load_part(cursor, part, always()));
    nest_.launches.push_back({{},
                              cursor.wrap(0, static_cast<int>(cursor.entered().size()),
                                          {result_.finish(cursor, total)})});
  }

  const Lowering& lowering_;
  LoopNest& nest_;
  ExprPool& exprs_;
  const Stage& stage_;
  const StageSchedule& schedule_;
  StageResult result_;
  Cursor cursor_;  // Within all the loops.
  // Where in the list of loops the threads end, the tile starts, and all end.
  int threads_;
  int tile_;
  int depth_;
  std::vector<PackedOperand> packed_;
};

}  // namespace

void build_cpu_stage(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule) {
  CpuStageBuilder(lowering, stage, schedule).build();
}

}  // namespace kerntune
