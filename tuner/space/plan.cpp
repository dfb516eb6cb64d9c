#include "tuner/space/plan.h"

#include <algorithm>

#include "tuner/space/family.h"

namespace kerntune {
namespace {

int64_t product_up_to(int64_t limit, int64_t a, int64_t b) {
  return a > limit / b ? limit : std::min(limit, a * b);
}

}  // namespace

StagePlan neutral_plan(const Stage& stage) {
  return {0, std::vector<AxisPlan>(stage.rank()),
          std::vector<int64_t>(stage.operands.size(), kPackNever)};
}

std::vector<Dimension> dimensions_of(const Pipeline& pipeline, const Stage& stage,
                                     const StagePlan& plan) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(stage.axes.size());
  bool joins = false;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (axis == stage.output_rank) joins = false;
    if (pipeline.extent(stage, axis) == 1) continue;
    if (joins) {
      dimensions.back().last = axis;
    } else {
      dimensions.push_back({axis, axis});
    }
    joins = plan.axes[axis].fuse != 0;
  }
  return dimensions;
}

bool keeps_reuse(const Pipeline& pipeline, const Stage& stage, Dimension run) {
  return std::ranges::all_of(stage.operands, [&](NodeId operand) {
    return pipeline.depends(operand, stage.axes[run.first]) ==
           pipeline.depends(operand, stage.axes[run.last]);
  });
}

AxisPlan fused_plan(const StagePlan& plan, Dimension dimension, int64_t extent) {
  AxisPlan fused = plan.axes[dimension.last];
  for (int axis = dimension.first; axis < dimension.last; ++axis) {
    const AxisPlan& outer = plan.axes[axis];
    for (auto size : {&AxisPlan::upcast, &AxisPlan::unroll, &AxisPlan::block, &AxisPlan::group,
                      &AxisPlan::local, &AxisPlan::swizzle, &AxisPlan::split}) {
      if (outer.*size > 1) fused.*size = product_up_to(extent, fused.*size, outer.*size);
    }
    for (auto widest : {&AxisPlan::vector, &AxisPlan::thread, &AxisPlan::lanes}) {
      fused.*widest = std::max(fused.*widest, outer.*widest);
    }
  }
  return fused;
}

Schedule schedule_of(const Pipeline& pipeline, const Plan& plan, const Target& target) {
  Schedule schedule;
  for (size_t index = 0; index < plan.size(); ++index) {
    schedule.stages.push_back(
        plan[index].inlined != 0
            ? StageSchedule{.inlined = true}
            : family_of(target).schedule_of(pipeline, pipeline.stages[index], plan[index], target));
  }
  return schedule;
}

}  // namespace kerntune
