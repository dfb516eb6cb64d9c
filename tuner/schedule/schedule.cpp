#include "tuner/schedule/schedule.h"

#include <algorithm>
#include <array>
#include <bit>

#include "tuner/base/interval.h"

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
  return outer.role == Role::serial && inner.role == Role::serial &&
         outer.dimension == inner.dimension && outer.stride == inner.span() &&
         std::ranges::count(schedule.stagings, index, &Staging::level) == 0;
}

void cut_to_dimension(const Pipeline& pipeline, const Stage& stage, Loop& loop) {
  Dimension& dimension = loop.dimension;
  while (dimension.first < dimension.last && pipeline.extent(stage, dimension.first) == 1) {
    ++dimension.first;
  }
  while (dimension.first < dimension.last && pipeline.extent(stage, dimension.last) == 1) {
    --dimension.last;
  }
  const auto needed = ceil_div(extent_of(pipeline, stage, dimension), loop.stride);
  const auto lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
  loop.extent = std::min(loop.extent, loop.role == Role::vector ? lanes : needed);
}

}  // namespace

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 5> kNames{"thread", "serial", "unroll", "upcast",
                                                   "vector"};
  return kNames[static_cast<size_t>(role)];
}

int StageSchedule::thread_loops() const {
  return static_cast<int>(std::ranges::count(loops, Role::thread, &Loop::role));
}

int StageSchedule::outer_loops() const {
  return static_cast<int>(loops.size() - std::ranges::count_if(loops, in_tile, &Loop::role));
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
  std::vector<Loop> loops(schedule.loops.begin() + staging.level, schedule.loops.end());
  std::erase_if(loops, [&](const Loop& loop) {
    return !depends(pipeline, stage, stage.operands[staging.operand], loop.dimension);
  });
  return loops;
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
  std::ranges::sort(schedule.stagings);
}

}  // namespace kerntune
