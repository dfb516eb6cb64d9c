// Joins the stages' plans into plans for the kernel, for each way to fuse it.
#include "tuner/space/heuristic.h"

#include <algorithm>
#include <span>

#include "tuner/base/lists.h"
#include "tuner/kernel/work.h"
#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/legality.h"
#include "tuner/space/family.h"
#include "tuner/space/grouping.h"

namespace kerntune {
namespace {

constexpr size_t kMostPlacedAlternatives = 1;

// Inlining saves a trip through memory, unless elements would then be computed many times.
bool is_read_once(const Pipeline& pipeline, const Stage& producer) {
  double reads = 0;
  for (const Stage& stage : pipeline.stages) {
    for (NodeId id : pipeline.nodes_under(stage.value)) {
      if (pipeline.kernel.nodes[id].tensor != producer.target) continue;
      double points = 1;
      for (int axis = 0; axis < stage.rank(); ++axis) {
        if (axis < stage.output_rank || pipeline.depends(id, stage.axes[axis])) {
          points *= static_cast<double>(pipeline.extent(stage, axis));
        }
      }
      reads += points;
    }
  }
  return reads <= static_cast<double>(pipeline.kernel.tensors[producer.target].elements());
}

// A transform loads each element of its tile once, so a copy that only pads need not be stored.
bool only_pads_for_transform(const Pipeline& pipeline, int index) {
  const Stage& stage = pipeline.stages[index];
  const int last = stage.rank() - 1;
  const auto is_plain = [&](NodeId operand) {
    const Addressing access = addressing_of(pipeline, stage, operand);
    return access.stride({last, last}) == 1 && access.bytes == 4;
  };
  return index + 1 < std::ssize(pipeline.stages) && !pipeline.stages[index + 1].unrolled.empty() &&
         stage.unrolled.empty() && stage.operands.size() == 1 && is_plain(stage.operands[0]) &&
         std::ranges::none_of(pipeline.nodes_under(stage.value), [&](NodeId id) {
           return is_costly(pipeline.kernel, pipeline.kernel.nodes[id]);
         });
}

// Unless it would turn narrow weights into more bytes to read on each call.
bool is_worth_preparing(const Pipeline& pipeline, const Stage& stage) {
  if (!pipeline.is_prepared(stage)) return false;
  const Kernel& kernel = pipeline.kernel;
  return std::ranges::any_of(pipeline.nodes_under(stage.value), [&](NodeId id) {
    const TensorId read = kernel.nodes[id].tensor;
    return is_costly(kernel, kernel.nodes[id]) ||
           (read >= 0 && kernel.tensors[read].bytes() >= kernel.tensors[stage.target].bytes());
  });
}

class KernelPlanner {
 public:
  KernelPlanner(const Pipeline& pipeline, const Target& target)
      : pipeline_(pipeline), target_(target) {}

  std::vector<Plan> unfused() const {
    StageOptions options;
    for (int index = 0; index < std::ssize(pipeline_.stages); ++index) {
      options[index] = family_.stage_plans({pipeline_, pipeline_.stages[index], target_});
    }
    return choose(mapped(pipeline_.stages, neutral_plan), options, nullptr);
  }

  // The stages outside groups keep their plans. Empty if the fusion is illegal on this device.
  std::vector<Plan> fused(const Fusion& fusion, Plan plan) const {
    set_fusion(fusion, pipeline_, plan);
    const Schedule schedule = scheduler_(plan);
    if (schedule.fault) return {};
    const Pipeline& placed = schedule.applied_to(pipeline_);
    const Target unit = one_unit_of(target_);
    StageOptions options;
    for (const Group& group : fusion.groups) {
      for (const int index : group.stages)
        options[index] = family_.stage_plans({placed, placed.stages[index], unit});
      family_.plan_together(placed, group, target_, options);
    }
    return choose(std::move(plan), options, &fusion);
  }

 private:
  bool is_legal(const Plan& plan) const {
    return !why_illegal(pipeline_, names_, scheduler_(plan), target_);
  }

  bool is_dear_to_share(const Stage& stage) const {
    return stage.is_shared &&
           pipeline_.kernel.tensors[stage.target].bytes() > target_.limits.l2_bytes;
  }

  // Takes each stage's first legal option. Without a fusion, it also decides what to inline.
  std::vector<Plan> choose(Plan best, const StageOptions& options, const Fusion* fusion) const {
    const auto with = [&](Plan plan, int index, const StagePlan& option) {
      plan[index] = option;
      if (fusion != nullptr) set_fusion(*fusion, pipeline_, plan);
      return plan;
    };
    for (const auto& [index, own] : options) best = with(std::move(best), index, own.back());
    if (fusion != nullptr && !is_legal(best)) return {};

    std::vector<std::pair<int, StagePlan>> alternatives;
    for (const auto& [index, own] : options) {
      size_t found = 0;
      for (const StagePlan& option : std::span(own).first(own.size() - 1)) {
        if (found > (fusion != nullptr ? kMostPlacedAlternatives : family_.most_alternatives))
          break;
        Plan trial = with(best, index, option);
        if (!is_legal(trial)) continue;
        if (found++ == 0) {
          best = std::move(trial);
        } else {
          alternatives.emplace_back(index, option);
        }
      }
      const Stage& stage = pipeline_.stages[index];
      if (fusion == nullptr && stage.inlinable && !is_worth_preparing(pipeline_, stage) &&
          (is_read_once(pipeline_, stage) || is_dear_to_share(stage) ||
           only_pads_for_transform(pipeline_, index))) {
        best[index].inlined = 1;
        if (!is_legal(best)) best[index].inlined = 0;
      }
    }
    std::vector<Plan> plans{best};
    for (const auto& [index, alternative] : alternatives) {
      if (best[index].inlined == 0) plans.push_back(with(best, index, alternative));
    }
    return plans;
  }

  const Pipeline& pipeline_;
  const Target& target_;
  const ScheduleFamily& family_ = family_of(target_);
  std::vector<StageNames> names_ = stage_names(pipeline_, Spelling::positional);
  Scheduler scheduler_{pipeline_, target_};
};

}  // namespace

std::vector<Plan> heuristic_plans(const Pipeline& pipeline, const Target& target, bool may_fuse) {
  const KernelPlanner planner(pipeline, target);
  std::vector<Plan> unfused = planner.unfused();
  if (!may_fuse) return unfused;
  std::vector<Plan> plans;
  std::vector<Plan> variations;  // Of the first.
  for (const Fusion& fusion :
       heuristic_fusions(pipeline, fusion_of(pipeline, unfused[0]), target)) {
    const std::vector<Plan> own = planner.fused(fusion, unfused[0]);
    if (own.empty()) continue;
    plans.push_back(own[0]);
    if (plans.size() > 1) continue;
    variations.assign(own.begin() + 1, own.end());
    // The stages outside its groups vary as they do unfused.
    for (const Plan& other : std::span(unfused).subspan(1)) {
      const size_t index = std::ranges::mismatch(other, unfused[0]).in1 - other.begin();
      const auto has_it = [&](const Group& group) {
        return std::ranges::count(group.stages, index) > 0;
      };
      if (index == other.size() || fusion.inlining[index] != Inlining::none ||
          std::ranges::any_of(fusion.groups, has_it))
        continue;
      Plan& varied = variations.emplace_back(own[0]);
      varied[index] = other[index];
      set_fusion(fusion, pipeline, varied);
    }
  }
  if (plans.empty()) return unfused;
  plans.push_back(std::move(unfused[0]));
  plans.insert(plans.end(), variations.begin(), variations.end());
  return plans;
}

}  // namespace kerntune
