// Which knobs a stage has on each kind of device, and their default values.
#pragma once

#include <string_view>
#include <vector>

#include "tuner/base/interval.h"
#include "tuner/schedule/names.h"
#include "tuner/space/plan.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// One knob: where its value lives in a stage's plan, and what it may be.
struct KnobSpec {
  std::string_view kind;
  int64_t AxisPlan::*axis_field = nullptr;
  int64_t StagePlan::*stage_field = nullptr;
  int position = -1;            // Of the axis or, with neither field, of the operand to pack.
  std::vector<int64_t> values;  // The default range, in any order.
  Interval allowed;
  int64_t neutral = 0;  // The value that asks for the least.

  template <typename AnyPlan>
  auto& in(AnyPlan& plan) const {
    if (axis_field != nullptr) return plan.axes[position].*axis_field;
    return stage_field != nullptr ? plan.*stage_field : plan.pack[position];
  }
  std::string name(const StageNames& names) const;
};

std::vector<KnobSpec> cpu_knobs(const StageFacts& facts);
std::vector<KnobSpec> gpu_knobs(const StageFacts& facts);

// The knobs that place a stage, on any device. Their default values lie around those of `plans`.
std::vector<KnobSpec> fusion_knobs(const Pipeline& pipeline, int stage,
                                   const std::vector<Plan>& plans);

// The knob's values in the classic space. Empty if that leaves it as it is.
std::vector<int64_t> kopt_values(const Pipeline& pipeline, const Stage& stage,
                                 const KnobSpec& knob);

// The axis that `fuse` would join this one to.
int next_long_axis(const Pipeline& pipeline, const Stage& stage, int axis);

}  // namespace kerntune
