#include "tuner/fusion/fusion.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/fusion/expand.h"
#include "tuner/fusion/online.h"

namespace kerntune {
namespace {

// A group runs where its last stage stands, so its other stages pass those in between.
void check_order(const Pipeline& pipeline, const Dataflow& flow, const Fusion& fusion) {
  std::vector<int> runs_at(pipeline.stages.size());
  for (int index = 0; index < std::ssize(runs_at); ++index) runs_at[index] = index;
  std::set<int> members;
  for (const Group& group : fusion.groups) {
    if (group.stages.size() > kMostGroupStages) {
      throw FusionFault{group.stages.back(),
                        fmt::format("a group may have at most {} stages", kMostGroupStages)};
    }
    for (const int index : group.stages) {
      if (fusion.inlining[index] != Inlining::none)
        throw FusionFault{index, "there are no loops to place, so leave it out of fuse()"};
      if (pipeline.stages[index].scatter || pipeline.is_prepared(pipeline.stages[index]))
        throw FusionFault{index, "a scatter, or a stage of constants alone, cannot be in a group"};
      if (!members.insert(index).second)
        throw FusionFault{index, "a stage can be in only one group"};
      runs_at[index] = group.stages.back();
    }
  }
  for (int writer = 0; writer < std::ssize(runs_at); ++writer) {
    if (fusion.inlining[writer] != Inlining::none) continue;
    for (const int reader : flow.readers(pipeline.stages[writer].target)) {
      const auto [first, second] = std::minmax(reader, writer);
      if (runs_at[first] > runs_at[second]) {
        throw FusionFault{
            first,
            fmt::format(
                "the group would run after {}, which must follow this stage; add that to the group",
                pipeline.kernel.tensors[pipeline.stages[second].target].name)};
      }
    }
  }
}

GroupSteps place(FusedPipeline& fused, const Fusion& fusion, const Dataflow& flow,
                 const Group& group) {
  Pipeline& pipeline = fused.pipeline;
  const Regions regions = infer_regions(pipeline, flow, group);
  GroupSteps steps{group, {regions.counts.begin(), regions.counts.end() - 1}, group.stages};
  for (const int index : group.stages) {
    Stage& stage = pipeline.stages[index];
    stage.placed = true;
    stage.windows = regions.windows.at(index);
    if (!regions.local.contains(index)) continue;
    pipeline.regions[stage.target] = region_written(pipeline, stage);
    steps.locals.push_back(stage.target);
  }
  if (group.block > 0) {
    make_online(fused, fusion, flow, regions, steps);
  } else if (group.parts > 1) {
    throw FusionFault{group.stages.back(), "only an online group can be split"};
  }
  return steps;
}

}  // namespace

bool Fusion::is_plain() const {
  return groups.empty() && std::ranges::count(inlining, Inlining::as_epilogue) == 0;
}

int64_t GroupSteps::tile_count() const {
  int64_t count = 1;
  for (const int64_t along : tiles) count *= along;
  return count;
}

Steps GroupSteps::all() const {
  std::set<int> stages(before.begin(), before.end());
  stages.insert(after.begin(), after.end());
  if (online) {
    for (const Steps* part : {&online->start, &online->reset, &online->update, &online->skip,
                              &online->settle, &online->save, &online->merge}) {
      stages.insert(part->begin(), part->end());
    }
  }
  return {stages.begin(), stages.end()};
}

const GroupSteps* FusedPipeline::group_of(int stage) const {
  const auto found = std::ranges::find_if(groups, [&](const GroupSteps& steps) {
    return std::ranges::binary_search(steps.group.stages, stage);
  });
  return found == groups.end() ? nullptr : &*found;
}

FusedPipeline fuse(const Pipeline& pipeline, const Fusion& fusion) {
  FusedPipeline fused{pipeline};
  for (int index = 0; index < std::ssize(fusion.inlining); ++index) {
    if (fusion.inlining[index] == Inlining::into_readers && !pipeline.stages[index].inlinable) {
      throw FusionFault{index, std::string(kWhatCanBeInlined)};
    }
  }
  for (int index = 0; index < std::ssize(fusion.inlining); ++index) {
    if (fusion.inlining[index] == Inlining::as_epilogue)
      merge_epilogue(fused.pipeline, fusion, index);
  }
  if (fusion.groups.empty()) return fused;
  const Dataflow flow(fused.pipeline, fusion.inlining);
  check_order(fused.pipeline, flow, fusion);
  for (const Group& group : fusion.groups)
    fused.groups.push_back(place(fused, fusion, flow, group));
  return fused;
}

}  // namespace kerntune
