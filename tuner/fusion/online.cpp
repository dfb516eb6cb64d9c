#include "tuner/fusion/online.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/interval.h"
#include "tuner/fusion/expand.h"
#include "tuner/fusion/reducer.h"

namespace kerntune {
namespace {

// A running maximum starts here, since exp(-inf - -inf) is NaN. A row that stays below it raises
// the alarm. It is small enough to be scaled without overflowing.
constexpr double kLowestStandIn = -0x1p100;

class OnlineBuilder {
 public:
  OnlineBuilder(FusedPipeline& fused, const Fusion& fusion, const Regions& regions,
                GroupSteps& steps)
      : fused_(fused),
        regions_(regions),
        steps_(steps),
        values_(reducer_of(editor_, fusion, regions)) {}

  void run(const Dataflow& flow) && {
    online_.blocks = regions_.counts.back();
    check_sizes();
    online_.passes = count_passes();
    online_.pass = editor_.add_axis({"pass", online_.passes});
    online_.part = editor_.add_axis({"part", group_.parts});
    if (online_.passes > 1) {
      online_.alarm = editor_.add_tmp("alarm", DType::f32, std::vector<int64_t>{});
      steps_.locals.push_back(online_.alarm);
      add_helper(online_.start, values_[0], {.target = online_.alarm, .value = real(0)});
    }
    steps_.before.clear();
    std::set<TensorId> late;
    for (const int index : group_.stages) {
      const TensorId target = pipeline_.stages[index].target;
      const auto value = std::ranges::find(values_, index, &ReducerValue::index);
      const bool is_last = index == group_.stages.back();
      const bool waits =
          std::ranges::any_of(late, [&](TensorId read) { return flow.reads(index, read); });
      const bool is_early = value == values_.end() ? !waits && !is_last : value->is_running;
      check_target(index, is_early);
      if (value != values_.end()) {
        add_value(*value);
      } else {
        (regions_.is_per_block(pipeline_, index) ? online_.update
         : is_early                              ? steps_.before
                                                 : steps_.after)
            .push_back(index);
      }
      if (value != values_.end() || !is_early || regions_.is_per_block(pipeline_, index))
        late.insert(target);
    }
    for (const ReducerValue& value : values_) check_skipped_terms(value);
    if (group_.parts > 1) {
      for (const ReducerValue& value : values_) join_parts(value);
    }
    steps_.online = std::move(online_);
  }

 private:
  // The tensors of one value. Those after the first are only for a running extreme.
  struct State {
    TensorId total = -1;
    TensorId previous = -1;  // The stand-in that the sums were last scaled to.
    TensorId of_part = -1;   // The same, for the part that is being joined.
  };

  void check_sizes() const {
    const int last = group_.stages.back();
    if (group_.parts > online_.blocks)
      throw FusionFault{last, "the group has more parts than blocks"};
    if (group_.block > kLargestOnlineBlock || group_.parts > kMostOnlineBlocks ||
        ceil_div(online_.blocks, group_.parts) > kMostOnlineBlocks) {
      throw FusionFault{
          last, fmt::format("an online group may have {} terms in a block, and {} blocks in a part",
                            kLargestOnlineBlock, kMostOnlineBlocks)};
    }
  }

  void check_target(int index, bool is_early) const {
    if (pipeline_.kernel.tensors[pipeline_.stages[index].target].role == TensorRole::inout &&
        index != group_.stages.back()) {
      throw FusionFault{index, "only the last stage of an online group can write an inout tensor"};
    }
    if (group_.parts == 1) return;
    if (is_early && !regions_.local.contains(index)) {
      throw FusionFault{index,
                        "each part would compute this result, which is used outside the group"};
    }
    if (regions_.online.contains(index) && !regions_.is_partition(pipeline_, index)) {
      throw FusionFault{index, "in a split group, each result must belong to exactly one tile"};
    }
  }

  // Each pass makes one more level of values exact. The first does too, unless it skipped on trust.
  int count_passes() const {
    int passes = 1;
    bool first_is_exact = true;
    for (const ReducerValue& value : values_) {
      const Vanishing& mask = value.vanishing;
      passes = std::max(passes, value.depth + 1);
      first_is_exact &= !value.factors.empty() ||
                        (mask.finite.empty() && mask.zero.empty() && mask.beaten.empty());
    }
    return first_is_exact ? passes : passes + 1;
  }

  NodeId apply(Op op, std::vector<NodeId> operands) {
    return editor_.apply(op, std::move(operands));
  }
  NodeId real(double number, DType type = DType::f32) { return editor_.real(number, type); }
  NodeId own(const ReducerValue& value, TensorId tensor) {
    return editor_.load(tensor, own_indices(editor_, value.stage));
  }
  NodeId total(const ReducerValue& value) { return own(value, states_.at(value.index).total); }
  NodeId in_first_pass(NodeId then, NodeId otherwise) {
    return apply(Op::where, {apply(Op::lt, {editor_.axis(online_.pass), editor_.integer(1)}), then,
                             otherwise});
  }
  NodeId finished(const ReducerValue& value, NodeId result) {
    const NodeId stored = editor_.copy(value.stage.value, {{value.stage.reduction, result}});
    return editor_.cast(stored, pipeline_.kernel.tensors[value.stage.target].type);
  }
  NodeId limit(const ReducerValue& value) {
    return real(value.op == Op::max ? kLowestStandIn : -kLowestStandIn, value.type);
  }
  NodeId stand_in(const ReducerValue& value, NodeId extreme) {
    return finished(value, apply(combiner_of(value.op), {extreme, limit(value)}));
  }

  TensorId add_local(const ReducerValue& value, DType type) {
    const Tensor like = pipeline_.kernel.tensors[value.stage.target];
    const TensorId tensor = editor_.add_tmp(like.name, type, like.shape);
    pipeline_.regions[tensor] = region_written(pipeline_, value.stage);
    steps_.locals.push_back(tensor);
    return tensor;
  }

  void add_helper(Steps& steps, const ReducerValue& value, Stage stage) {
    stage.statement = value.stage.statement;
    stage.placed = true;
    stage.body = stage.reduces() ? editor_[stage.reduction].operands[0] : stage.value;
    steps.push_back(static_cast<int>(pipeline_.stages.size()));
    fused_.served[steps.back()] = value.index;
    pipeline_.stages.push_back(std::move(stage));
  }

  // A helper over the value's outputs.
  Stage assignment(const ReducerValue& value, TensorId target, NodeId result) const {
    Stage stage{.target = target,
                .axes = value.stage.axes,
                .output_rank = value.stage.output_rank,
                .value = result};
    stage.axes.pop_back();
    stage.windows.assign(value.stage.windows.begin(), value.stage.windows.end() - 1);
    return stage;
  }
  void assign(Steps& steps, const ReducerValue& value, TensorId target, NodeId result) {
    add_helper(steps, value, assignment(value, target, result));
  }

  // Raises the alarm unless `number` is finite at all of the stage's points.
  void require_finite(Steps& steps, const ReducerValue& value, NodeId number) {
    Stage stage{.target = online_.alarm};
    const bool varies = pipeline_.depends(number, value.stage.axes.back());
    for (int position = 0; position < value.stage.rank(); ++position) {
      const AxisId axis = value.stage.axes[position];
      if (!pipeline_.depends(number, axis)) continue;
      stage.axes.push_back(axis);
      stage.windows.push_back(value.stage.windows[position]);
    }
    // The last output axis is the likelier to be contiguous.
    if (varies) {
      std::ranges::rotate(stage.axes, stage.axes.end() - 1);
      std::ranges::rotate(stage.windows, stage.windows.end() - 1);
    }
    // A guard may come from within a nested reduction.
    for (const AxisId axis : editor_.free_axes(number)) {
      if (std::ranges::count(value.stage.axes, axis) > 0) continue;
      stage.axes.push_back(axis);
      stage.windows.push_back({pipeline_.kernel.axes[axis].extent});
    }
    NodeId signal =
        editor_.cast(apply(Op::mul, {number, real(0, editor_[number].type)}), DType::f32);
    if (!stage.axes.empty()) {
      signal = stage.reduction =
          editor_.add({.op = Op::sum, .operands = {signal}, .axes = stage.axes});
    }
    stage.value = apply(Op::add, {editor_.load(online_.alarm, {}), signal});
    add_helper(steps, value, std::move(stage));
  }
  void require(const ReducerValue& value, NodeId condition) {
    require_finite(online_.settle, value, apply(Op::where, {condition, real(0), real(NAN)}));
  }

  // `result`, moved from the scale that `replace` describes to the present one.
  NodeId rescaled(const ReducerValue& value, NodeId result,
                  const std::function<NodeId(const ReducerValue&, const Node& load)>& replace) {
    const Restate old = [&](NodeId root) {
      std::map<NodeId, NodeId> replacements;
      for (const NodeId id : pipeline_.nodes_under(root)) {
        for (const ReducerValue& other : values_) {
          if (editor_[id].tensor != other.stage.target) continue;
          if (const NodeId before = replace(other, Node(editor_[id])); before >= 0)
            replacements[id] = before;
        }
      }
      return replacements.empty() ? root : editor_.copy(root, std::move(replacements));
    };
    for (const NodeId ratio : rescaling(editor_, value.factors, old, value.type))
      result = apply(Op::mul, {result, in_first_pass(ratio, real(1, value.type))});
    return result;
  }
  NodeId from_extremes(const ReducerValue& value, NodeId result, TensorId State::*which) {
    return rescaled(value, result, [&](const ReducerValue& other, const Node& load) {
      return other.is_extreme() ? editor_.load(states_.at(other.index).*which, load.operands) : -1;
    });
  }

  void add_value(const ReducerValue& value) {
    const TensorId target = value.stage.target;
    const DType stored = pipeline_.kernel.tensors[target].type;
    State& state = states_[value.index] = {add_local(value, value.type)};
    assign(online_.reset, value, state.total, editor_.identity(value.op, value.type));
    Stage& stage = pipeline_.stages[value.index];
    stage.target = state.total;
    stage.value = apply(combiner_of(value.op),
                        {from_extremes(value, total(value), &State::previous), stage.reduction});
    online_.update.push_back(value.index);
    if (value.vanishing.idle >= 0) online_.idle.emplace_back(value.index, value.vanishing.idle);

    if (value.is_running && value.is_extreme()) {
      state.previous = add_local(value, stored);
      assign(online_.start, value, target, stand_in(value, limit(value)));
      move_stand_in(online_.update, value);
      const NodeId bounded = apply(combiner_of(value.op), {total(value), limit(value)});
      const NodeId is_finite =
          apply(Op::lt, {apply(Op::abs, {total(value)}), real(INFINITY, value.type)});
      require(value, apply(Op::logical_and, {apply(Op::eq, {bounded, total(value)}), is_finite}));
    } else if (value.is_running) {
      assign(online_.start, value, target, real(1, compute_type(stored)));
    }
    const NodeId corrected =
        rescaled(value, total(value), [&](const ReducerValue& other, const Node& load) {
          return other.is_extreme() ? -1 : real(1, load.type);
        });
    if (corrected != total(value)) assign(online_.settle, value, state.total, corrected);
    if (!value.factors.empty() || (group_.parts > 1 && !value.vanishing.finite.empty())) {
      require_finite(online_.settle, value, total(value));
    }
    assign(value.is_running ? online_.settle : steps_.after, value, target,
           finished(value, total(value)));
  }

  void move_stand_in(Steps& steps, const ReducerValue& value) {
    const NodeId present = own(value, value.stage.target);
    assign(steps, value, states_.at(value.index).previous, present);
    assign(steps, value, value.stage.target, in_first_pass(stand_in(value, total(value)), present));
  }

  void check_skipped_terms(const ReducerValue& value) {
    for (const NodeId factor : value.vanishing.finite) {
      const bool varies = pipeline_.depends(factor, value.stage.axes.back());
      require_finite(varies ? online_.skip : online_.settle, value, factor);
    }
    for (const NodeId zero : value.vanishing.zero) {
      require(value, apply(Op::eq, {zero, real(0, editor_[zero].type)}));
    }
    for (const NodeId term : value.vanishing.beaten) {
      require(value, apply(value.op == Op::max ? Op::le : Op::ge, {term, total(value)}));
    }
  }

  void join_parts(const ReducerValue& value) {
    State& state = states_.at(value.index);
    Tensor saved = pipeline_.kernel.tensors[state.total];
    saved.shape.insert(saved.shape.begin(), group_.parts);
    // A part's alarm travels as a NaN in its totals.
    NodeId result = total(value);
    if (!value.vanishing.finite.empty()) {
      result = apply(Op::sub, {result, editor_.cast(editor_.load(online_.alarm, {}), value.type)});
    }
    Stage save = assignment(value, editor_.add_tmp(saved.name, saved.type, saved.shape), result);
    save.axes.insert(save.axes.begin(), online_.part);
    save.windows.insert(save.windows.begin(), {1, 0, {{group_.part_loop(), 1}}});
    ++save.output_rank;
    std::vector<NodeId> indices = own_indices(editor_, value.stage);
    indices.insert(indices.begin(), editor_.axis(online_.part));
    const NodeId part = editor_.load(save.target, std::move(indices));
    add_helper(online_.save, value, std::move(save));

    assign(online_.merge, value, state.total,
           apply(combiner_of(value.op), {from_extremes(value, total(value), &State::previous),
                                         from_extremes(value, part, &State::of_part)}));
    if (state.previous < 0) return;
    move_stand_in(online_.merge, value);
    state.of_part = add_local(value, pipeline_.kernel.tensors[value.stage.target].type);
    assign(online_.merge, value, state.of_part, stand_in(value, part));
  }

  FusedPipeline& fused_;
  Pipeline& pipeline_ = fused_.pipeline;
  PipelineEditor editor_{pipeline_, true};
  const Regions& regions_;
  GroupSteps& steps_;
  const Group& group_ = steps_.group;
  std::vector<ReducerValue> values_;
  std::map<int, State> states_;
  OnlineSteps online_;
};

}  // namespace

void make_online(FusedPipeline& fused, const Fusion& fusion, const Dataflow& flow,
                 const Regions& regions, GroupSteps& steps) {
  OnlineBuilder(fused, fusion, regions, steps).run(flow);
}

}  // namespace kerntune
