// A tile starts as the whole of the last stage. It is then halved again and again, each time along
// the axis where that repeats the least reading and computing.
#include "tuner/space/group_tiling.h"

#include <algorithm>
#include <cmath>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"

namespace kerntune {
namespace {

// In bytes of traffic to memory. Reading again mostly hits a cache.
constexpr double kRereadByteCost = 0.25;
constexpr double kRecomputedPointCost = 1;
// Below this share of what a group saves, a cost counts as none. Above the next, it is too much.
constexpr double kNegligibleShare = 0.02;
constexpr double kAffordableShare = 0.5;
constexpr double kMostRepeats = 1.5;
// A block holds at least this many times the least points, unless it would then not fit.
constexpr double kPointsInBlock = 8;
// A tile of fewer points than this takes no longer than a few launches.
constexpr double kSmallTilePoints = 1 << 16;

double bytes_in(const Tensor& tensor, const std::vector<Window>& region) {
  double bytes = bytes_of(tensor.type);
  for (const Window& window : region) bytes *= static_cast<double>(window.size);
  return bytes;
}

struct GroupTiling {
  Group group;
  double tiles = 1;  // A tail counts as part of one.
  double cost = 0;
  double own_bytes = 0;         // Of its buffers.
  double kept_bytes = 0;        // The same, and inputs that several stages read.
  double points = 0;            // Of the largest stage, in one tile and block.
  double unblocked_points = 0;  // Of the largest stage outside the blocks.
  int64_t blocks = 1;
  std::vector<int> repeated{};
};

class GroupTiler {
 public:
  GroupTiler(const Pipeline& pipeline, const Dataflow& flow, const std::vector<int>& stages,
             const TileGoals& goals)
      : pipeline_(pipeline), flow_(flow), stages_(stages), goals_(goals) {}

  std::optional<TiledGroup> run(bool online) const {
    Group whole{stages_, {}, online ? goals_.smallest_block : 0};
    for (int axis = 0; axis < last_.output_rank; ++axis)
      whole.tile.push_back(pipeline_.length(last_, axis));
    const std::optional<GroupTiling> start = assess(whole);
    if (!start) return std::nullopt;
    GroupTiling best = *start;
    while (const std::optional<GroupTiling> next = halved(best)) {
      if (!is_better(*next, best, start->cost)) break;
      best = *next;
    }
    if (online) size_blocks(best);
    const double tasks = best.tiles * static_cast<double>(best.group.parts);
    return TiledGroup{best.group,
                      best.own_bytes > goals_.most_bytes ? 0 : saved_ - (best.cost - start->cost),
                      best.kept_bytes <= goals_.large_bytes,
                      tasks >= goals_.fewest_tasks ||
                          best.points * static_cast<double>(best.blocks) <= kSmallTilePoints,
                      best.repeated};
  }

 private:
  bool is_better(const GroupTiling& next, const GroupTiling& now, double least_cost) const {
    if (now.own_bytes > goals_.most_bytes) return true;
    const bool is_free = next.cost - now.cost <= kNegligibleShare * saved_;
    const bool is_affordable = next.cost - least_cost <= kAffordableShare * saved_;
    if (now.kept_bytes > goals_.large_bytes && next.kept_bytes < now.kept_bytes && is_affordable)
      return true;
    if (next.points * static_cast<double>(next.blocks) < goals_.least_points) return false;
    if (now.tiles < goals_.fewest_tasks && is_affordable) return true;
    return is_free && (now.tiles < goals_.tasks || now.kept_bytes > goals_.small_bytes);
  }

  std::optional<GroupTiling> halved(const GroupTiling& now) const {
    std::optional<GroupTiling> best;
    for (int axis = 0; axis < last_.output_rank; ++axis) {
      const std::vector<int64_t> sizes = tile_sizes(pipeline_.length(last_, axis));
      const auto smaller = std::ranges::upper_bound(sizes, now.group.tile[axis], std::greater());
      const bool is_row =
          axis > 0 && axis + 1 == last_.output_rank && last_.rank() == last_.output_rank;
      if (smaller == sizes.end() || (is_row && *smaller < goals_.shortest_row)) continue;
      Group group = now.group;
      group.tile[axis] = *smaller;
      const std::optional<GroupTiling> next = assess(group);
      // Between near equals, outer axes go first, which keeps a tile contiguous.
      if (next && (!best || next->cost < best->cost - kNegligibleShare * saved_ / 4)) best = next;
    }
    return best;
  }

  void size_blocks(GroupTiling& best) const {
    const auto wanted_parts = static_cast<int64_t>(std::ceil(goals_.fewest_tasks / best.tiles));
    while (best.blocks > kMostOnlineBlocks ||
           (best.points < kPointsInBlock * goals_.least_points &&
            best.blocks >= 2 * std::max<int64_t>(wanted_parts, 8))) {
      Group group = best.group;
      group.block *= 2;
      const std::optional<GroupTiling> next = assess(group);
      if (!next || group.block > kLargestOnlineBlock || next->own_bytes > goals_.large_bytes) break;
      best = *next;
    }
    // One task finishes a tile, so parts do not help if that is much of the work.
    if (wanted_parts > 1 && best.unblocked_points <= kSmallTilePoints &&
        best.points * static_cast<double>(best.blocks) > kSmallTilePoints) {
      best.group.parts = std::min({best.blocks, kMostOnlineBlocks,
                                   static_cast<int64_t>(std::ceil(goals_.tasks / best.tiles))});
    }
  }

  std::optional<GroupTiling> assess(const Group& group) const {
    Regions regions;
    try {
      regions = infer_regions(pipeline_, flow_, group);
    } catch (const FusionFault&) {
      return std::nullopt;
    }
    GroupTiling tiling{.group = group, .blocks = regions.counts.back()};
    for (int axis = 0; axis < last_.output_rank; ++axis) {
      tiling.tiles *= static_cast<double>(pipeline_.length(last_, axis)) /
                      static_cast<double>(group.tile[axis]);
    }
    const auto runs = [&](const std::vector<Window>& windows) {
      const auto moves = [&](const Window& window) {
        return window.steps.contains(group.block_loop());
      };
      return tiling.tiles *
             static_cast<double>(std::ranges::any_of(windows, moves) ? tiling.blocks : 1);
    };
    for (const auto& [index, windows] : regions.windows) {
      const Stage& stage = pipeline_.stages[index];
      const Tensor& target = pipeline_.kernel.tensors[stage.target];
      const double points = bytes_in(target, windows) / bytes_of(target.type);
      const double bytes = bytes_in(target, {windows.begin(), windows.begin() + stage.output_rank});
      double& largest = group.block > 0 && runs(windows) == tiling.tiles ? tiling.unblocked_points
                                                                         : tiling.points;
      largest = std::max(largest, points);
      tiling.cost += kRecomputedPointCost * points * runs(windows);
      if (points * runs(windows) > kMostRepeats * pipeline_.kernel.points(stage.axes))
        tiling.repeated.push_back(index);
      if (regions.local.contains(index)) tiling.own_bytes += bytes;
      if (regions.online.contains(index))
        tiling.own_bytes += bytes / bytes_of(target.type) * sizeof(float);
      if (regions.local.contains(index)) regions.read.erase(stage.target);
    }
    tiling.kept_bytes = tiling.own_bytes;
    for (const auto& [id, region] : regions.read) {
      const double bytes = bytes_in(pipeline_.kernel.tensors[id], region);
      tiling.cost += kRereadByteCost * bytes * runs(region);
      const auto touches = [&, tensor = id](int index) {
        return flow_.reads(index, tensor) || pipeline_.stages[index].target == tensor;
      };
      if (std::ranges::count_if(stages_, touches) > 1) tiling.kept_bytes += bytes;
    }
    return tiling;
  }

  const Pipeline& pipeline_;
  const Dataflow& flow_;
  const std::vector<int>& stages_;
  const TileGoals& goals_;
  const Stage& last_ = pipeline_.stages[stages_.back()];
  double saved_ = shared_traffic(pipeline_, flow_, stages_) +
                  goals_.launch_bytes * static_cast<double>(stages_.size() - 1);
};

}  // namespace

std::optional<TiledGroup> tile_group(const Pipeline& pipeline, const Dataflow& flow,
                                     const std::vector<int>& stages, bool online,
                                     const TileGoals& goals) {
  return GroupTiler(pipeline, flow, stages, goals).run(online);
}

double shared_traffic(const Pipeline& pipeline, const Dataflow& flow,
                      const std::vector<int>& stages) {
  std::map<TensorId, int> trips;  // Beyond those that the group still makes.
  for (const int index : stages) {
    std::set<TensorId> tensors;
    for (const Read& read : flow.reads(index)) tensors.insert(read.tensor);
    for (const TensorId tensor : tensors) ++trips.try_emplace(tensor, -1).first->second;
    const TensorId target = pipeline.stages[index].target;
    if (pipeline.kernel.tensors[target].role == TensorRole::inout) continue;
    trips[target] = pipeline.kernel.tensors[target].role == TensorRole::tmp &&
                    std::ranges::includes(stages, flow.readers(target));
  }
  double bytes = 0;
  for (const auto& [tensor, count] : trips)
    bytes += count * static_cast<double>(pipeline.kernel.tensors[tensor].bytes());
  return bytes;
}

std::vector<int64_t> tile_sizes(int64_t length) {
  std::vector<int64_t> sizes{length};
  while (sizes.back() > 1) {
    const int64_t size = sizes.back();
    // A divisor leaves no tail, and a multiple of any vector leaves none within the tile.
    const auto suits = [&](int64_t ways) {
      return length % size == 0 && size % ways == 0 &&
             (size / ways % kMostLanes == 0 || size <= 4 * kMostLanes);
    };
    sizes.push_back(suits(2) ? size / 2 : suits(3) ? size / 3 : power_of_two_up_to(size * 2 / 3));
  }
  return sizes;
}

}  // namespace kerntune
