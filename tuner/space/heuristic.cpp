// Joins the stages' plans into plans for the kernel, and decides what to inline.
#include "tuner/space/heuristic.h"

#include "tuner/schedule/legality.h"
#include "tuner/space/family.h"

namespace kerntune {
namespace {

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

}  // namespace

std::vector<Plan> heuristic_plans(const Pipeline& pipeline, const Target& target) {
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::positional);
  const auto is_legal = [&](const Plan& plan) {
    return !why_illegal(pipeline, names, schedule_of(pipeline, plan, target), target);
  };
  std::vector<std::vector<StagePlan>> options;
  Plan best;
  for (const Stage& stage : pipeline.stages) {
    options.push_back(family_of(target).stage_plans({pipeline, stage, target}));
    best.push_back(options.back().back());
    options.back().pop_back();
  }

  std::vector<std::pair<size_t, StagePlan>> alternatives;
  for (size_t index = 0; index < best.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    size_t found = 0;
    for (const StagePlan& option : options[index]) {
      if (found > family_of(target).most_alternatives) break;
      Plan trial = best;
      trial[index] = option;
      if (!is_legal(trial)) continue;
      if (found++ == 0) {
        best = std::move(trial);
      } else {
        alternatives.emplace_back(index, trial[index]);
      }
    }
    if (stage.inlinable && is_read_once(pipeline, stage)) {
      best[index].inlined = 1;
      if (!is_legal(best)) best[index].inlined = 0;
    }
  }
  std::vector<Plan> plans{best};
  for (auto& [index, alternative] : alternatives) {
    if (best[index].inlined != 0) continue;
    plans.push_back(best);
    plans.back()[index] = std::move(alternative);
  }
  return plans;
}

}  // namespace kerntune
