#include "tuner/schedule/group_schedule.h"

#include <algorithm>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"

namespace kerntune {
namespace {

// Sums that a CPU keeps apart, to hide the latency of adding.
constexpr int64_t kHelperSums = 4;

std::vector<AxisId> long_axes(const Pipeline& pipeline, const Stage& stage, int rank) {
  std::vector<AxisId> axes;
  for (int position = 0; position < rank; ++position) {
    if (pipeline.extent(stage, position) > 1) axes.push_back(stage.axes[position]);
  }
  return axes;
}

std::vector<Loop> cpu_loops(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  std::vector<Loop> loops;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const int64_t extent = pipeline.extent(stage, axis);
    if (extent > 1) loops.push_back({{axis, axis}, 1, extent});
  }
  if (loops.empty()) return loops;
  const Loop last = loops.back();
  const int64_t lanes = native_lanes(pipeline, stage, target.limits.vector_bytes);
  const int64_t sums = stage.reduces() ? kHelperSums : 1;
  loops.back() = {last.dimension, lanes * sums, ceil_div(last.extent, lanes * sums)};
  loops.push_back({last.dimension, lanes, sums, Role::upcast});
  loops.push_back({last.dimension, 1, lanes, Role::vector});
  return loops;
}

// The loops over outputs, with a matrix's two as the digits of a lane and of its registers.
std::vector<Loop> output_loops(const Pipeline& pipeline, const Stage& stage,
                               const StageSchedule& schedule, const Target& target) {
  std::vector<Loop> loops = schedule.loops;
  std::erase_if(loops, [&](const Loop& loop) { return is_reduced(stage, loop.dimension); });
  if (schedule.uses_matrix_unit()) {
    const MatrixUnit& unit = *matrix_unit_for(pipeline, stage, target);
    const Dimension rows = loops.end()[-2].dimension;
    const Dimension columns = loops.back().dimension;
    loops.resize(loops.size() - 2);
    loops.insert(loops.end(), {{rows, 1, kFragmentRows, Role::local},
                               {columns, unit.c.run, kLanesInARow, Role::local},
                               {rows, kFragmentRows, unit.m / kFragmentRows, Role::upcast},
                               {columns, 1, unit.c.run, Role::upcast}});
    std::ranges::stable_sort(loops, {}, &Loop::role);
  }
  return loops;
}

std::vector<Loop> gpu_loops(const Schedule& schedule, int index, const Target& target) {
  const Pipeline& pipeline = schedule.fused->pipeline;
  const Stage& stage = pipeline.stages[index];
  const int served = schedule.fused->served.at(index);
  const Stage& model = pipeline.stages[served];
  const Role shares = stage.reduces() ? Role::group : Role::local;
  const std::vector<AxisId> axes = long_axes(pipeline, stage, stage.rank());
  if (axes.empty()) return {};
  if (axes != long_axes(pipeline, model, model.output_rank)) {
    const Dimension all{0, stage.rank() - 1};
    const int64_t threads =
        power_of_two_up_to(threads_of(schedule, schedule.fused->group_of(served)->group, target));
    return {{all, 1, threads, shares},
            {all, threads, ceil_div(extent_of(pipeline, stage, all), threads)}};
  }
  std::vector<Loop> loops = output_loops(pipeline, model, schedule.stages[served], target);
  for (Loop& loop : loops) {
    for (int* end : {&loop.dimension.first, &loop.dimension.last}) {
      *end = static_cast<int>(std::ranges::find(stage.axes, model.axes[*end]) - stage.axes.begin());
    }
    if (loop.role == Role::local) loop.role = shares;
    if (loop.role == Role::upcast && stage.reduces()) loop.role = Role::unroll;
  }
  return loops;
}

}  // namespace

StageSchedule loops_of(const Schedule& schedule, int stage, const Target& target) {
  if (stage < std::ssize(schedule.stages)) return schedule.stages[stage];
  const Pipeline& pipeline = schedule.fused->pipeline;
  StageSchedule own{.loops = target.is_gpu() ? gpu_loops(schedule, stage, target)
                                             : cpu_loops(pipeline, pipeline.stages[stage], target)};
  canonicalize(pipeline, pipeline.stages[stage], own);
  return own;
}

int64_t threads_of(const Schedule& schedule, const Group& group, const Target& target) {
  int64_t threads = 1;
  for (const int index : group.stages) {
    threads = std::max(threads, thread_block_of(schedule.stages[index].loops, target).threads);
  }
  // Shuffles need whole warps.
  return threads > kWarpThreads ? round_up(threads, kWarpThreads) : threads;
}

int64_t shared_bytes_of(const Schedule& schedule, const GroupSteps& steps, const Target& target) {
  const Pipeline& pipeline = schedule.fused->pipeline;
  int64_t bytes = 0;
  for (const TensorId tensor : steps.locals) {
    bytes +=
        round_up(pipeline.stored_elements(tensor) * bytes_of(pipeline.kernel.tensors[tensor].type),
                 kWidestAccessBytes);
  }
  for (const int index : steps.all()) {
    bytes += shared_bytes_of(pipeline, pipeline.stages[index], loops_of(schedule, index, target),
                             target);
  }
  return bytes;
}

}  // namespace kerntune
