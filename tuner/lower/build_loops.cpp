#include <algorithm>
#include <optional>

#include "tuner/lower/cursor.h"
#include "tuner/lower/pack.h"
#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

using Entered = Cursor::Entered;

class StageBuilder {
 public:
  StageBuilder(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule)
      : lowering_(lowering),
        nest_(lowering.nest),
        exprs_(lowering.nest.exprs),
        stage_(stage),
        schedule_(schedule),
        cursor_(lowering, stage),
        threads_(schedule.thread_loops()),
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
    for (const PackedOperand& operand : packed_) {
      if (operand.is_shared()) nest_.launches.push_back(operand.copy());
    }
    std::map<NodeId, Expr> known;
    for (const PackedOperand& operand : packed_)
      known.emplace(operand.node(), operand.read(cursor_));
    const Expr body = translate(lowering_, stage_.body, cursor_.axis_values(), std::move(known));

    if (!stage_.reduces()) {
      add_launch(tile_, cursor_.wrap(tile_, depth_, {store_output(cursor_, body)}));
      return;
    }
    // Accumulators live from just inside the last output loop.
    int level = tile_;
    while (level > threads_ && reduced(schedule_.loops[level - 1])) --level;
    add_launch(level, accumulate(level, body));
    if (parts_) combine_parts();
  }

 private:
  const Node& reduction() const { return lowering_.pipeline.kernel.nodes[stage_.reduction]; }
  const Tensor& target() const { return lowering_.pipeline.kernel.tensors[stage_.target]; }
  bool reduced(const Loop& loop) const { return is_reduced(stage_, loop.dimension); }
  Expr always() const { return exprs_.boolean(true); }
  Expr combine(Expr a, Expr b) const { return exprs_.apply(combiner_of(reduction().op), {a, b}); }
  Expr identity() const { return identity_of(exprs_, reduction().op, reduction().type); }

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

  Expr output_index(const Cursor& cursor) const {
    const AxisValues axes = cursor.axis_values();
    std::vector<Expr> indices;
    indices.reserve(stage_.output_rank);
    for (int i = 0; i < stage_.output_rank; ++i) indices.push_back(axes.at(stage_.axes[i]).value);
    return flat_index(exprs_, indices, target().shape);
  }

  using Test = Expr (Cursor::*)(Dimension) const;
  Expr for_all(const Cursor& cursor, Test test, bool of_reduction) const {
    std::vector<Dimension> seen;
    Expr all = always();
    for (const Entered& entered : cursor.entered()) {
      const Dimension dimension = entered.loop.dimension;
      if (reduced(entered.loop) != of_reduction || std::ranges::count(seen, dimension) > 0)
        continue;
      seen.push_back(dimension);
      all = exprs_.both(all, (cursor.*test)(dimension));
    }
    return all;
  }

  Store store_output(const Cursor& cursor, Expr value) const {
    // The store itself rounds to a 16-bit float.
    const DType type = is_float(target().type) ? compute_type(target().type) : target().type;
    return {lowering_.tensor_buffers[stage_.target], output_index(cursor), exprs_.cast(value, type),
            for_all(cursor, &Cursor::valid, false)};
  }

  Store finish(const Cursor& cursor, Expr total) const {
    return store_output(cursor, translate(lowering_, stage_.value, cursor.axis_values(),
                                          {{stage_.reduction, total}}));
  }

  struct Slot {
    Expr index;
    int64_t count = 1;
  };

  // Numbers the iterations of the chosen loops, from `first` on.
  template <typename Chosen>
  Slot slot_over(int first, Chosen chosen) const {
    Slot slot{exprs_.integer(0)};
    for (int level = first; level < depth_; ++level) {
      const Entered& entered = cursor_.entered()[level];
      if (!chosen(entered.loop)) continue;
      slot = {exprs_.add(entered.digit, slot.index, entered.loop.extent),
              slot.count * entered.loop.extent};
    }
    return slot;
  }

  template <typename Chosen>
  Block over_tile(Chosen chosen, const Store& store) const {
    Block block{store};
    for (int level = depth_ - 1; level >= tile_; --level) {
      if (chosen(schedule_.loops[level])) block = cursor_.wrap(level, level + 1, std::move(block));
    }
    return block;
  }

  // One result from all the accumulators and lanes that share an output element.
  Expr total_of(Expr accumulator) const {
    for (int level = tile_; level < depth_; ++level) {
      const auto& [loop, header, digit] = cursor_.entered()[level];
      if (!reduced(loop) || loop.role == Role::unroll) continue;
      if (loop.role == Role::vector) {
        return exprs_.reduce_lanes(combiner_of(reduction().op), accumulator,
                                   static_cast<int>(loop.extent));
      }
      std::optional<Expr> total;
      for (int64_t copy = 0; copy < loop.extent; ++copy) {
        ExprPool::Replacements one{{digit, exprs_.integer(copy)}};
        const Expr part = exprs_.substitute(accumulator, one);
        total = total ? combine(*total, part) : part;
      }
      accumulator = total.value_or(accumulator);
    }
    return accumulator;
  }

  // Stores the finished result, or this thread's part of it.
  Store deliver(Expr total) {
    const Slot part =
        slot_over(0, [&](const Loop& loop) { return loop.role == Role::thread && reduced(loop); });
    if (part.count == 1) return finish(cursor_, total);
    const int64_t outputs = target().elements();
    parts_ = nest_.add_buffer({"parts", Memory::scratch, reduction().type, part.count * outputs});
    return {*parts_, exprs_.add(output_index(cursor_), part.index, outputs), total,
            for_all(cursor_, &Cursor::valid, false)};
  }

  Block accumulate(int level, Expr term) {
    const auto has_accumulator = [](const Loop& loop) { return loop.role >= Role::upcast; };
    const auto is_output = [&](const Loop& loop) { return !reduced(loop); };
    const Slot slot = slot_over(tile_, has_accumulator);
    const BufferId registers = nest_.add_buffer(
        {"acc", Memory::registers, reduction().type, slot.count, exprs_[slot.index].lanes});
    const Expr accumulator = nest_.load(registers, slot.index, always());
    const Expr live = for_all(cursor_, &Cursor::live, false);
    const auto set_all = [&](Expr value) {
      return over_tile(has_accumulator, {registers, slot.index, value, live});
    };

    Block start = set_all(identity());
    Block end = over_tile(is_output, deliver(total_of(accumulator)));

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
      const Slot kept = slot_over(
          outermost, [&](const Loop& loop) { return is_output(loop) || has_accumulator(loop); });
      const BufferId partial =
          nest_.add_buffer({"partial", threads_ > 0 ? Memory::thread_scratch : Memory::scratch,
                            reduction().type, kept.count});
      start = make_branch(
          exprs_, {is_first, std::move(start), set_all(nest_.load(partial, kept.index, always()))});
      end = make_branch(exprs_,
                        {is_last, std::move(end),
                         over_tile(has_accumulator, {partial, kept.index, accumulator, live})});
    }

    // Spare lanes of a reduction add its identity. Zeroing their inputs would break max and exp.
    if (depth_ > 0 && schedule_.loops.back().role == Role::vector &&
        reduced(schedule_.loops.back())) {
      term = exprs_.apply(Op::where,
                          {cursor_.valid(schedule_.loops.back().dimension), term, identity()});
    }
    const Store update{registers, slot.index, combine(accumulator, term),
                       exprs_.both(live, for_all(cursor_, &Cursor::live, true))};
    append(start, wrap_with_copies(level, tile_, cursor_.wrap(tile_, depth_, {update})));
    append(start, std::move(end));
    return {Allocate{registers, std::move(start)}};
  }

  // The second launch of a split reduction.
  void combine_parts() {
    Cursor cursor(lowering_, stage_);
    const int64_t outputs = target().elements();
    const Dimension all{0, stage_.output_rank - 1};
    const int64_t lanes = lowering_.vector_bytes / bytes_of(reduction().type);
    if (outputs >= lanes) {
      cursor.enter({all, lanes, ceil_div(outputs, lanes)});
      cursor.enter({all, 1, lanes, Role::vector});
    } else if (outputs > 1) {
      cursor.enter({all, 1, outputs});
    }
    const BufferId parts = parts_.value_or(-1);
    const Expr part = exprs_.variable("part", {0, nest_.buffers[parts].elements / outputs - 1});
    const Expr term = nest_.load(parts, exprs_.add(output_index(cursor), part, outputs),
                                 for_all(cursor, &Cursor::valid, false));
    const Expr total = exprs_.fold(combiner_of(reduction().op), part, identity(), term);
    nest_.launches.push_back(
        {{}, cursor.wrap(0, static_cast<int>(cursor.entered().size()), {finish(cursor, total)})});
  }

  const Lowering& lowering_;
  LoopNest& nest_;
  ExprPool& exprs_;
  const Stage& stage_;
  const StageSchedule& schedule_;
  Cursor cursor_;  // Within all the loops.
  // Where in the list of loops the threads end, the tile starts, and all end.
  int threads_;
  int tile_;
  int depth_;
  std::vector<PackedOperand> packed_;
  std::optional<BufferId> parts_;  // Of a reduction that is split over threads.
};

}  // namespace

LoopNest build_loops(const Pipeline& pipeline, const Schedule& schedule, const Target& target) {
  LoopNest nest;
  Lowering lowering{pipeline, nest, target.limits.vector_bytes};
  for (size_t index = 0; index < pipeline.stages.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    if (schedule.stages[index].inlined) lowering.inlined.emplace(stage.target, &stage);
  }
  for (TensorId id = 0; id < std::ssize(pipeline.kernel.tensors); ++id) {
    const Tensor& tensor = pipeline.kernel.tensors[id];
    const Buffer buffer{
        .label = tensor.name,
        .memory = tensor.role == TensorRole::tmp ? Memory::scratch : Memory::argument,
        .type = tensor.type,
        .elements = tensor.elements(),
        .read_only = tensor.role == TensorRole::in};
    lowering.tensor_buffers.push_back(lowering.inlined.contains(id) ? -1 : nest.add_buffer(buffer));
  }
  for (size_t index = 0; index < pipeline.stages.size(); ++index) {
    if (schedule.stages[index].inlined) continue;
    StageBuilder(lowering, pipeline.stages[index], schedule.stages[index]).build();
  }
  return nest;
}

}  // namespace kerntune
