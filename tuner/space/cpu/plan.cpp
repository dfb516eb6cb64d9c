#include "tuner/space/cpu/plan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "tuner/base/interval.h"

namespace kerntune {
namespace {

// The parts of the nest, outermost first.
enum class Band : uint8_t {
  threads,
  output_blocks,
  reduction_blocks,
  tiles,
  reduction,
  unrolled,
  upcast,
  upcast_vectors,
  lanes
};

struct PlacedLoop {
  Band band;
  int64_t rank;
  Loop loop;
};

// Blocks are made equal, and few enough to keep within `block` elements where a tile allows it.
int64_t tiles_per_block(int64_t tiles, int64_t tile, int64_t block, int64_t count_multiple) {
  if (block > (tiles - 1) * tile) return tiles;
  if (block < 2 * tile) return 1;
  const int64_t blocks = ceil_div(tiles, block / tile);
  // Rounding up may leave too few blocks to go round the threads evenly. Smaller ones then do.
  const auto busiest = [&](int64_t size) { return size * ceil_div(tiles, size * count_multiple); };
  const int64_t largest = ceil_div(tiles, round_up(blocks, count_multiple));
  int64_t best = largest;
  for (int64_t size = largest - 1; count_multiple > 1 && 2 * size >= largest; --size) {
    if (busiest(size) * 32 < busiest(best) * 31) best = size;
  }
  return best;
}

void place_dimension(Dimension dimension, int64_t extent, bool reduced, const AxisPlan& plan,
                     int threads, std::vector<PlacedLoop>& loops) {
  int64_t stride = 1;
  const auto add = [&](Band band, int64_t rank, int64_t count, Role role) {
    if (stride >= extent || count == 1) return;
    loops.push_back({band, rank, {dimension, stride, count, role}});
    stride *= count;
  };
  add(Band::lanes, 0, plan.vector, Role::vector);
  add(plan.vector > 1 ? Band::upcast_vectors : Band::upcast, 0, plan.upcast, Role::upcast);
  add(Band::unrolled, 0, plan.unroll, Role::unroll);
  const int64_t tile = stride;
  const int64_t tiles = ceil_div(ceil_div(extent, tile), plan.group);
  const bool threaded = plan.thread != 0;
  int64_t per_block = tiles_per_block(tiles, tile, plan.block, threaded ? threads : 1);
  // Packing moves whole vectors along a reduction only if its blocks hold whole vectors.
  if (reduced && per_block < tiles && per_block * tile > 2 * kMostLanes) {
    while (per_block * tile % kMostLanes != 0) ++per_block;
  }
  add(reduced ? Band::reduction : Band::tiles, plan.inner, per_block, Role::serial);
  add(threaded ? Band::threads : (reduced ? Band::reduction_blocks : Band::output_blocks),
      plan.order, ceil_div(tiles, per_block), threaded ? Role::thread : Role::serial);
  add(Band::threads, -1, plan.group, Role::thread);
}

int staging_level(const Pipeline& pipeline, const Stage& stage, int position, int64_t pack,
                  const std::vector<PlacedLoop>& loops) {
  if (pack == kPackWhole || is_prepared(pipeline, stage, {0, position})) return 0;
  const NodeId operand = stage.operands[position];
  const auto loops_before = [&](Band band) {
    return static_cast<int>(std::ranges::lower_bound(loops, band, {}, &PlacedLoop::band) -
                            loops.begin());
  };
  const auto moves = [&](int index) {
    return depends(pipeline, stage, operand, loops[index].loop.dimension);
  };
  int level = loops_before(Band::tiles);
  if (pack == kPackPanel) {
    while (level < loops_before(Band::reduction) && moves(level)) ++level;
  }
  // A loop that does not move the operand would only repeat the copy.
  while (level > loops_before(Band::output_blocks) && !moves(level - 1)) --level;
  return level;
}

}  // namespace

StageSchedule cpu_schedule_of(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const Target& target) {
  std::vector<PlacedLoop> loops;
  loops.reserve(3 * stage.axes.size());
  for (Dimension dimension : dimensions_of(pipeline, stage, plan)) {
    const int64_t extent = extent_of(pipeline, stage, dimension);
    AxisPlan knobs = fused_plan(plan, dimension, extent);
    if (stage.placed) std::tie(knobs.thread, knobs.group) = std::pair(0, 1);
    place_dimension(dimension, extent, is_reduced(stage, dimension), knobs, target.threads, loops);
  }
  std::ranges::stable_sort(
      loops, {}, [](const PlacedLoop& placed) { return std::pair(placed.band, placed.rank); });

  StageSchedule schedule{.streams = plan.stream != 0};
  schedule.loops.reserve(loops.size());
  for (const PlacedLoop& placed : loops) schedule.loops.push_back(placed.loop);
  for (int operand = 0; operand < std::ssize(plan.pack); ++operand) {
    if (plan.pack[operand] == kPackNever) continue;
    schedule.stagings.push_back(
        {staging_level(pipeline, stage, operand, plan.pack[operand], loops), operand});
  }
  schedule.prefetches = plan.prefetch != 0 && can_prefetch(pipeline, stage, schedule);
  canonicalize(pipeline, stage, schedule);
  return schedule;
}

StagePlan plain_plan(const Pipeline& pipeline, const Stage& stage) {
  StagePlan plan = neutral_plan(stage);
  for (int axis = stage.output_rank; axis < stage.rank(); ++axis) {
    plan.axes[axis].block = pipeline.extent(stage, axis);
  }
  return plan;
}

}  // namespace kerntune
