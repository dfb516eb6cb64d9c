// The launches of a group: its loops over tiles, passes and blocks, around the code of its stages.
#include <algorithm>

#include "tuner/lower/cursor.h"
#include "tuner/lower/masks.h"
#include "tuner/lower/passes.h"
#include "tuner/schedule/group_schedule.h"

namespace kerntune {
namespace {

// The first launch of a split group makes its parts, and the second joins them.
enum class Duty : uint8_t { whole, part, join };

class GroupBuilder {
 public:
  GroupBuilder(const Lowering& lowering, const Schedule& schedule, const GroupSteps& steps,
               StageBuilder* build_stage, Duty duty)
      : lowering_(lowering),
        schedule_(schedule),
        steps_(steps),
        build_stage_(build_stage),
        duty_(duty) {
    const Stage& last = pipeline_.stages[group_.stages.back()];
    for (int axis = 0; axis < last.output_rank; ++axis) {
      add_counter(pipeline_.kernel.axes[last.axes[axis]].name, steps.tiles[axis], true);
    }
    add_counter("block", steps.online ? steps.online->blocks : 1, false);
    add_counter("part", group_.parts, duty == Duty::part);
    if (on_gpu_) {
      lowering_.thread =
          exprs_.variable("thread", {0, threads_of(schedule, group_, lowering.target) - 1});
      lowering_.tile_memory = Memory::shared;
    } else if (!shared_out_.empty() && lowering.target.threads > 1) {
      lowering_.tile_memory = Memory::thread_scratch;
    }
    for (const TensorId id : steps.locals) {
      const Tensor& tensor = pipeline_.kernel.tensors[id];
      lowering_.tensor_buffers[id] = nest_.add_buffer({.label = tensor.name,
                                                       .memory = lowering_.tile_memory,
                                                       .type = tensor.type,
                                                       .elements = pipeline_.stored_elements(id),
                                                       .is_region = true});
    }
  }

  void build() && {
    Block body = run(steps_.before);
    if (steps_.online) append(body, run_online(*steps_.online));
    if (duty_ != Duty::part) append(body, run(steps_.after));

    Launch launch{.thread = lowering_.thread,
                  .uneven = steps_.online && !steps_.online->idle.empty()};
    int64_t tasks = 1;
    for (const Expr counter : shared_out_) tasks *= exprs_.count_of(counter);
    if (on_gpu_) launch.grid = {exprs_.variable("tile", {0, tasks - 1})};
    int64_t stride = 1;
    for (auto counter = shared_out_.rbegin(); counter != shared_out_.rend(); ++counter) {
      const int64_t count = exprs_.count_of(*counter);
      if (!on_gpu_) {
        const std::string name = exprs_.name_of_variable(exprs_[*counter]);
        launch.grid.insert(launch.grid.begin(), exprs_.variable(name, {0, count - 1}));
        launch.counts.insert(launch.counts.begin(), needed(*counter));
      }
      const Expr value =
          on_gpu_ ? exprs_.modulo(exprs_.quotient(launch.grid[0], stride), count) : launch.grid[0];
      // As a loop that runs once, so that passes can cut off the last tile.
      body = make_loop(exprs_, {*counter, value, exprs_.offset(value, 1), false, std::move(body)});
      if (on_gpu_ && may_branch_)
        body = make_branch(exprs_, {exprs_.less(value, needed(*counter)), std::move(body), {}});
      stride *= count;
    }
    launch.body = std::move(body);
    nest_.launches.push_back(std::move(launch));
  }

 private:
  void add_counter(const std::string& name, int64_t count, bool is_shared_out) {
    lowering_.counters.push_back(exprs_.variable(name, {0, count - 1}));
    if (is_shared_out && count > 1) shared_out_.push_back(lowering_.counters.back());
  }
  Expr block() const { return lowering_.counters[group_.block_loop()]; }
  Expr part() const { return lowering_.counters[group_.part_loop()]; }
  Block over(Expr counter, Block body) const {
    const Expr end =
        counter == block() ? needed(counter) : exprs_.integer(exprs_.count_of(counter));
    return make_loop(exprs_, {counter, exprs_.integer(0), end, false, std::move(body)});
  }

  // After this many of the counter's values, each window that it moves is past its axis's end.
  Expr needed(Expr counter) const {
    const Expr all = exprs_.integer(exprs_.count_of(counter));
    if (nest_.sizes.empty() || counter == part() || exprs_.count_of(counter) == 1) return all;
    const auto loop = static_cast<int>(std::ranges::find(lowering_.counters, counter) -
                                       lowering_.counters.begin());
    const auto falls = [](const auto& step) { return step.second < 0; };
    std::set<Expr> counts;
    for (const int index : steps_.all()) {
      const Stage& stage = pipeline_.stages[index];
      for (int axis = 0; axis < stage.rank(); ++axis) {
        const Window& window = stage.windows[axis];
        if (!window.steps.contains(loop)) continue;
        if (std::ranges::any_of(window.steps, falls)) return all;
        counts.insert(
            exprs_.quotient_up(exprs_.offset(lowering_.length_of(stage.axes[axis]), -window.offset),
                               window.steps.at(loop)));
      }
    }
    Expr most = exprs_.integer(1);
    for (const Expr count : counts) most = exprs_.apply(Op::maximum, {most, count});
    return exprs_.apply(Op::minimum, {most, all});
  }

  // If `invariant` is given, it takes the copies that are the same in every block.
  Block run(const Steps& stages, Block* invariant = nullptr) const {
    Block code;
    for (const int index : stages) {
      const Stage& stage = pipeline_.stages[index];
      PlacedCode own = build_stage_(lowering_, stage, loops_of(schedule_, index, lowering_.target));
      bool copies_here = false;
      for (Block& copy : own.copies) {
        const bool moves_out = invariant != nullptr && is_invariant(copy);
        copies_here |= !moves_out;
        append(moves_out ? *invariant : code, std::move(copy));
      }
      if (copies_here) code.emplace_back(Instruction{Opcode::barrier});
      append(code, std::move(own.body));
      const bool is_local = std::ranges::count(steps_.locals, stage.target) > 0;
      code.emplace_back(Instruction{.opcode = Opcode::barrier, .count = is_local ? 0 : 1});
    }
    return code;
  }

  bool is_invariant(const Block& copy) const {
    std::set<BufferId> changing;
    for (const int index : steps_.all()) {
      if (std::ranges::count(steps_.before, index) > 0) continue;
      changing.insert(lowering_.tensor_buffers[pipeline_.stages[index].target]);
    }
    bool changes = false;
    for_each_expr(exprs_, copy, [&](Expr expr) {
      const ExprNode& node = exprs_[expr];
      changes |= expr == block() || (node.kind == ExprKind::load &&
                                     changing.contains(static_cast<BufferId>(node.integer)));
    });
    return !changes;
  }

  Expr block_is_idle(const OnlineSteps& online) const {
    Expr all = exprs_.boolean(may_branch_ && !online.idle.empty());
    for (const auto& [index, idle] : online.idle) {
      const Stage& stage = pipeline_.stages[index];
      Cursor cursor(lowering_, stage);
      std::set<Expr> inner;
      for (int axis = 0; axis < stage.rank(); ++axis) {
        cursor.enter({{axis, axis}, 1, pipeline_.extent(stage, axis)});
        inner.insert(cursor.entered().back().header.variable);
      }
      all = exprs_.both(
          all,
          holds_throughout(exprs_, translate(lowering_, idle, cursor.axis_values()), true, inner));
    }
    return all;
  }

  // Parts take blocks in turn, so that a mask leaves each about the same work.
  Block over_blocks(const OnlineSteps& online, Block body) const {
    if (duty_ != Duty::part) return over(block(), std::move(body));
    const Expr turn = exprs_.variable("turn", {0, ceil_div(online.blocks, group_.parts) - 1});
    const Expr first = exprs_.add(part(), turn, group_.parts);
    const Expr end = exprs_.apply(Op::minimum, {exprs_.offset(first, 1), needed(block())});
    return over(turn, make_loop(exprs_, {block(), first, end, false, std::move(body)}));
  }

  Block run_online(const OnlineSteps& online) {
    const Expr pass = exprs_.variable("pass", {0, duty_ == Duty::part ? 0 : online.passes - 1});
    const Expr is_first = exprs_.less(pass, exprs_.integer(1));
    lowering_.outer_axes = {{online.pass, {pass, exprs_.boolean(true)}},
                            {online.part, {part(), exprs_.boolean(true)}}};
    Block code = run(online.start);
    Block invariant;
    Block blocks = run(online.update, &invariant);
    if (duty_ != Duty::join) {
      blocks = make_branch(exprs_, {exprs_.both(is_first, block_is_idle(online)), run(online.skip),
                                    std::move(blocks)});
    }
    // The barriers of `reset` follow these copies.
    Block each_pass = std::move(invariant);
    append(each_pass, run(online.reset));
    blocks = over_blocks(online, std::move(blocks));
    if (duty_ == Duty::join) {
      blocks = make_branch(exprs_, {is_first, over(part(), run(online.merge)), std::move(blocks)});
    }
    append(each_pass, std::move(blocks));
    append(each_pass, run(duty_ == Duty::part ? online.save : online.settle));
    if (exprs_.count_of(pass) > 1) {
      const Expr alarm = nest_.load({lowering_.tensor_buffers[online.alarm], exprs_.integer(0)});
      const Expr is_raised = exprs_.apply(Op::ne, {alarm, alarm});
      // PoCL miscompiles a branch around this many barriers. A CPU's passes may cut any loop.
      if (on_gpu_) {
        each_pass.emplace_back(Instruction{.opcode = Opcode::leave,
                                           .mask = exprs_.apply(Op::logical_not, {is_raised})});
      } else {
        const Expr is_due = exprs_.apply(Op::logical_or, {is_first, is_raised});
        each_pass = make_branch(exprs_, {is_due, std::move(each_pass), {}});
      }
    }
    append(code, over(pass, std::move(each_pass)));
    return code;
  }

  Lowering lowering_;
  const Pipeline& pipeline_ = lowering_.pipeline;
  LoopNest& nest_ = lowering_.nest;
  ExprPool& exprs_ = nest_.exprs;
  bool on_gpu_ = lowering_.target.is_gpu();
  // PoCL 3.1 often miscompiles a branch around the barriers of a block's stages.
  bool may_branch_ = !lowering_.target.compiler.starts_with("Portable Computing Language");
  const Schedule& schedule_;
  const GroupSteps& steps_;
  const Group& group_ = steps_.group;
  StageBuilder* build_stage_;
  Duty duty_;
  std::vector<Expr> shared_out_;  // The counters that tell the launch's tasks apart.
};

}  // namespace

void build_group(const Lowering& lowering, const Schedule& schedule, const GroupSteps& steps,
                 StageBuilder* build_stage) {
  const bool is_split = steps.group.parts > 1;
  if (is_split) GroupBuilder(lowering, schedule, steps, build_stage, Duty::part).build();
  GroupBuilder(lowering, schedule, steps, build_stage, is_split ? Duty::join : Duty::whole).build();
}

}  // namespace kerntune
