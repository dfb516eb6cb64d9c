#include "tuner/fusion/reducer.h"

#include <algorithm>

#include "tuner/fusion/expand.h"

namespace kerntune {
namespace {

class ReducerFinder {
 public:
  ReducerFinder(PipelineEditor& editor, const Fusion& fusion, const Regions& regions)
      : editor_(editor), regions_(regions), expanded_(inlined_stages(pipeline_, fusion)) {
    for (int index = 0; index < std::ssize(fusion.inlining); ++index) {
      const Stage& stage = pipeline_.stages[index];
      const bool is_member = regions.windows.contains(index);
      if (regions.online.contains(index)) {
        running_.insert(stage.target);
        if (editor_[stage.reduction].op >= Op::max) extremes_.insert(stage.target);
      } else if (is_member && regions.is_per_block(pipeline_, index)) {
        expanded_[stage.target] = index;
        opaque_.insert(stage.target);
      } else if (is_member || fusion.inlining[index] == Inlining::into_readers) {
        const std::set<TensorId> read = tensors_under(stage.value);
        if (meets(read, running_) || meets(read, opaque_)) opaque_.insert(stage.target);
      }
    }
    for (const auto& [view, of] : pipeline_.views) {
      if (running_.contains(of) || opaque_.contains(of)) opaque_.insert(view);
    }
  }

  std::vector<ReducerValue> run() && {
    for (const int index : regions_.online) add_value(index);
    // A value that terms read is finished within the loop over passes, and so is what it reads.
    for (auto value = values_.rbegin(); value != values_.rend(); ++value) {
      if (!value->is_running) continue;
      const std::set<TensorId>& read = finish_reads_[value->index];
      const bool is_known = is_float(value->type) && !meets(read, opaque_) &&
                            (!value->is_extreme() || !meets(read, running_));
      if (!is_known) throw FusionFault{value->index, "terms cannot read this result while it runs"};
      for (ReducerValue& other : values_) other.is_running |= read.contains(other.stage.target);
    }
    if (std::ranges::any_of(values_,
                            [](const ReducerValue& value) { return value.vanishing.idle < 0; })) {
      for (ReducerValue& value : values_) value.vanishing = {};
    }
    return std::move(values_);
  }

 private:
  static bool meets(const std::set<TensorId>& a, const std::set<TensorId>& b) {
    return std::ranges::any_of(a, [&](TensorId tensor) { return b.contains(tensor); });
  }

  std::set<TensorId> tensors_under(NodeId root) const {
    std::set<TensorId> tensors;
    for (const NodeId id : pipeline_.nodes_under(root)) {
      const TensorId tensor = editor_[id].tensor;
      tensors.insert(tensor);
      if (pipeline_.views.contains(tensor)) tensors.insert(pipeline_.views.at(tensor));
    }
    return tensors;
  }

  void add_value(int index) {
    const Stage& stage = pipeline_.stages[index];
    ReducerValue value{index, stage, editor_[stage.reduction].op, editor_[stage.reduction].type};
    Expander expander(editor_, expanded_, index);
    const Term term{
        editor_, expander.expand(stage.body), value.op, stage.axes.back(), running_, extremes_,
        opaque_};
    const std::optional<std::vector<Factor>> factors = factors_of(term);
    if (!factors || (!factors->empty() && (value.op != Op::sum || !is_float(value.type)))) {
      throw FusionFault{index,
                        "the term reads a result that is still running, and is not a float sum's "
                        "term that only scales with it, as exp(x - max) does"};
    }
    value.factors = *factors;
    value.vanishing = vanishing_of(term);

    const NodeId finish =
        editor_.copy(stage.value, {{stage.reduction, editor_.identity(value.op, value.type)}});
    const std::set<TensorId>& later = finish_reads_[index] = tensors_under(expander.expand(finish));
    const std::set<TensorId> now = tensors_under(term.root);
    for (ReducerValue& other : values_) {
      const bool is_read = now.contains(other.stage.target);
      other.is_running |= is_read;
      if (is_read || later.contains(other.stage.target)) {
        value.depth = std::max(value.depth, other.depth + (is_read ? 1 : 0));
      }
    }
    values_.push_back(std::move(value));
  }

  PipelineEditor& editor_;
  const Pipeline& pipeline_ = editor_.pipeline();
  const Regions& regions_;
  std::map<TensorId, int> expanded_;
  std::set<TensorId> running_;
  std::set<TensorId> extremes_;
  std::set<TensorId> opaque_;
  std::map<int, std::set<TensorId>> finish_reads_;  // Outside the term.
  std::vector<ReducerValue> values_;
};

}  // namespace

std::vector<ReducerValue> reducer_of(PipelineEditor& editor, const Fusion& fusion,
                                     const Regions& regions) {
  return ReducerFinder(editor, fusion, regions).run();
}

}  // namespace kerntune
