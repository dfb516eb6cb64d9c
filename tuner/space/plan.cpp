#include "tuner/space/plan.h"

#include <algorithm>

#include "tuner/base/lists.h"
#include "tuner/space/family.h"

namespace kerntune {
namespace {

constexpr size_t kMostKeptFusions = 256;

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
  return !pipeline.has_run_time_length(stage, run.last) &&
         std::ranges::all_of(stage.operands, [&](NodeId operand) {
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

Fusion fusion_of(const Pipeline& pipeline, const Plan& plan) {
  const auto count = static_cast<int>(plan.size());
  Fusion fusion{mapped(plan, [](const StagePlan& stage) {
    return stage.inlined != 0    ? Inlining::into_readers
           : stage.epilogue != 0 ? Inlining::as_epilogue
                                 : Inlining::none;
  })};
  std::map<int, std::vector<int>> members;
  for (int index = 0; index < count; ++index) {
    if (fusion.inlining[index] != Inlining::none) continue;
    int last = index;
    while (plan[last].at > 0 && last + 1 < count) {
      last = static_cast<int>(std::min<int64_t>(last + plan[last].at, count - 1));
    }
    members[last].push_back(index);
  }
  for (auto& [last, stages] : members) {
    if (stages.back() != last || (stages.size() == 1 && plan[last].online == 0)) continue;
    Group group{
        std::move(stages), {}, plan[last].online, plan[last].online > 0 ? plan[last].parts : 1};
    for (int axis = 0; axis < pipeline.stages[last].output_rank; ++axis) {
      const int64_t length = pipeline.length(pipeline.stages[last], axis);
      const int64_t tile = plan[last].axes[axis].tile;
      group.tile.push_back(tile == 0 ? length : std::min(tile, length));
    }
    fusion.groups.push_back(std::move(group));
  }
  return fusion;
}

void set_fusion(const Fusion& fusion, const Pipeline& pipeline, Plan& plan) {
  for (size_t index = 0; index < plan.size(); ++index) {
    StagePlan& stage = plan[index];
    stage.inlined = fusion.inlining[index] == Inlining::into_readers ? 1 : 0;
    stage.epilogue = fusion.inlining[index] == Inlining::as_epilogue ? 1 : 0;
    stage.at = stage.online = 0;
    stage.parts = 1;
    for (AxisPlan& axis : stage.axes) axis.tile = 0;
  }
  for (const Group& group : fusion.groups) {
    const int last = group.stages.back();
    // A stage in between that gets loops of its own then joins the group.
    for (int index = group.stages.front(); index < last; ++index) {
      if (plan[index].inlined + plan[index].epilogue > 0) plan[index].at = last - index;
    }
    for (const int index : group.stages) plan[index].at = last - index;
    plan[last].online = group.block;
    plan[last].parts = group.parts;
    for (int axis = 0; axis < std::ssize(group.tile); ++axis) {
      plan[last].axes[axis].tile =
          std::min(group.tile[axis], pipeline.length(pipeline.stages[last], axis));
    }
  }
}

Schedule schedule_of(const Pipeline& pipeline, const Plan& plan, const Target& target) {
  return Scheduler(pipeline, target)(plan);
}

Schedule Scheduler::operator()(const Plan& plan) const {
  const Fusion fusion = fusion_of(pipeline_, plan);
  Schedule schedule{.groups = fusion.groups};
  for (const Inlining how : fusion.inlining) {
    schedule.stages.push_back(
        {.inlined = how != Inlining::none, .is_epilogue = how == Inlining::as_epilogue});
  }
  if (!fusion.is_plain()) {
    const std::lock_guard lock(mutex_);
    if (fused_.size() >= kMostKeptFusions) fused_.clear();
    const auto [known, is_new] = fused_.try_emplace(fusion, std::move(schedule));
    if (is_new) known->second.fuse(pipeline_);
    schedule = known->second;
  }
  const Pipeline& pipeline = schedule.applied_to(pipeline_);
  for (size_t index = 0; index < plan.size() && !schedule.fault; ++index) {
    if (schedule.stages[index].inlined) continue;
    schedule.stages[index] =
        family_of(target_).schedule_of(pipeline, pipeline.stages[index], plan[index], target_);
  }
  return schedule;
}

Target one_unit_of(Target target) {
  target.threads = 1;
  target.limits.compute_units = std::min(target.limits.compute_units, 1);
  return target;
}

}  // namespace kerntune
