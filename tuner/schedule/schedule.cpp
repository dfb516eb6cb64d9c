#include "tuner/schedule/schedule.h"

#include <algorithm>

#include "tuner/base/interval.h"
#include "tuner/base/lists.h"
#include "tuner/schedule/shared_tile.h"

namespace kerntune {
namespace {

void erase_loop(StageSchedule& schedule, int index) {
  schedule.loops.erase(schedule.loops.begin() + index);
  for (Staging& staging : schedule.stagings) {
    if (staging.level > index) --staging.level;
  }
}

bool counts_with_previous(const StageSchedule& schedule, int index) {
  const Loop& outer = schedule.loops[index - 1];
  const Loop& inner = schedule.loops[index];
  return outer.role == inner.role && !in_tile(inner.role) && inner.role != Role::thread &&
         outer.dimension == inner.dimension && outer.stride == inner.span() &&
         std::ranges::count(schedule.stagings, index, &Staging::level) == 0;
}

void trim(const Pipeline& pipeline, const Stage& stage, Dimension& dimension) {
  while (dimension.first < dimension.last && pipeline.extent(stage, dimension.first) == 1) {
    ++dimension.first;
  }
  while (dimension.first < dimension.last && pipeline.extent(stage, dimension.last) == 1) {
    --dimension.last;
  }
}

// Lanes and groups combine by halves, so they stay powers of two. An instruction's size is fixed.
void cut_to_dimension(const Pipeline& pipeline, const Stage& stage, Loop& loop) {
  trim(pipeline, stage, loop.dimension);
  if (loop.role == Role::matrix) return;
  const auto needed = ceil_div(extent_of(pipeline, stage, loop.dimension), loop.stride);
  const int64_t lanes = power_of_two_from(needed);
  loop.extent =
      std::min(loop.extent, loop.role == Role::vector || loop.role == Role::group ? lanes : needed);
}

}  // namespace

int StageSchedule::parallel_loops() const {
  return static_cast<int>(std::ranges::count_if(loops, is_parallel, &Loop::role));
}

double StageSchedule::count(Role role) const {
  return iterations(loops, [&](const Loop& loop) { return loop.role == role; });
}

int StageSchedule::outer_loops() const {
  return static_cast<int>(loops.size() - std::ranges::count_if(loops, in_tile, &Loop::role));
}

Fusion Schedule::fusion() const {
  const auto inlining_of = [](const StageSchedule& stage) {
    return stage.is_epilogue ? Inlining::as_epilogue
           : stage.inlined   ? Inlining::into_readers
                             : Inlining::none;
  };
  return {mapped(stages, inlining_of), groups};
}

void Schedule::fuse(const Pipeline& pipeline) {
  const Fusion wanted = fusion();
  if (wanted.is_plain()) return;
  try {
    fused = std::make_shared<const FusedPipeline>(kerntune::fuse(pipeline, wanted));
  } catch (const FusionFault& found) {
    fault = found;
  }
}

int64_t extent_of(const Pipeline& pipeline, const Stage& stage, Dimension dimension) {
  int64_t extent = 1;
  for (int axis = dimension.first; axis <= dimension.last; ++axis) {
    extent *= pipeline.extent(stage, axis);
  }
  return extent;
}

bool depends(const Pipeline& pipeline, const Stage& stage, NodeId node, Dimension dimension) {
  for (int axis = dimension.first; axis <= dimension.last; ++axis) {
    if (pipeline.depends(node, stage.axes[axis])) return true;
  }
  return false;
}

std::vector<Loop> staged_loops(const Pipeline& pipeline, const Stage& stage,
                               const StageSchedule& schedule, Staging staging) {
  std::vector<Loop> loops;
  for (int level = 0; level < std::ssize(schedule.loops); ++level) {
    const Loop& loop = schedule.loops[level];
    if ((level >= staging.level || in_block(loop.role)) &&
        depends(pipeline, stage, stage.operands[staging.operand], loop.dimension)) {
      loops.push_back(loop);
    }
  }
  return loops;
}

bool can_prefetch(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule) {
  return stage.placed || std::ranges::any_of(schedule.stagings, [&](const Staging& staging) {
           return is_prepared(pipeline, stage, staging);
         });
}

double split_results(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule) {
  const double parts =
      iterations(schedule.loops, [&](const Loop& loop) { return splits_reduction(stage, loop); });
  return parts > 1 ? parts * pipeline.kernel.tensors[stage.target].elements() : 0;
}

double blocked_results(const Stage& stage, const StageSchedule& schedule) {
  double results = 0;
  bool blocked = false;
  for (const Loop& loop : schedule.loops) {
    const bool reduced = is_reduced(stage, loop.dimension);
    if (reduced && loop.role == Role::serial) results = std::max(results, 1.0);
    if (!reduced || loop.role >= Role::upcast) results *= loop.extent;
    blocked |= !reduced && loop.role == Role::serial && results > 0;
  }
  return blocked ? results : 0;
}

double scratch_bytes(const Pipeline& original, const Schedule& schedule, int threads) {
  const Pipeline& pipeline = schedule.applied_to(original);
  double bytes = 0;
  for (size_t index = 0; index < schedule.stages.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    const StageSchedule& own = schedule.stages[index];
    if (own.inlined) continue;
    const auto size_of = [&](NodeId id) { return bytes_of(pipeline.kernel.nodes[id].type); };
    const Tensor& target = pipeline.kernel.tensors[stage.target];
    if (target.role == TensorRole::tmp) {
      bytes += static_cast<double>(pipeline.stored_elements(stage.target)) * bytes_of(target.type) *
               (pipeline.regions.contains(stage.target) ? threads : 1);
    }
    const int team = stage.placed || own.parallel_loops() > 0 ? threads : 1;
    bytes += size_of(stage.body) *
             (split_results(pipeline, stage, own) + team * blocked_results(stage, own));
    for (const Staging& staging : own.stagings) {
      if (is_prepared(pipeline, stage, staging)) continue;
      double packed = staging.level < own.parallel_loops() ? 1 : team;
      for (const Loop& loop : staged_loops(pipeline, stage, own, staging)) packed *= loop.extent;
      bytes += packed * size_of(stage.operands[staging.operand]);
    }
  }
  return bytes;
}

void canonicalize(const Pipeline& pipeline, const Stage& stage, StageSchedule& schedule) {
  std::vector<Loop>& loops = schedule.loops;
  for (int index = static_cast<int>(loops.size()) - 1; index >= 0; --index) {
    cut_to_dimension(pipeline, stage, loops[index]);
    if (loops[index].extent == 1) erase_loop(schedule, index);
  }
  for (int index = static_cast<int>(loops.size()) - 1; index > 0; --index) {
    if (!counts_with_previous(schedule, index)) continue;
    loops[index - 1].extent *= loops[index].extent;
    loops[index - 1].stride = loops[index].stride;
    erase_loop(schedule, index);
    cut_to_dimension(pipeline, stage, loops[index - 1]);
  }
  for (Staging& staging : schedule.stagings) {
    if (!staging.along) continue;
    trim(pipeline, stage, *staging.along);
    const std::vector<TileSide> sides = sides_in_source_order(pipeline, stage, schedule, staging);
    if (!sides.empty() && sides.back().dimension == staging.along) staging.along.reset();
  }
  std::ranges::sort(schedule.stagings);
}

}  // namespace kerntune
