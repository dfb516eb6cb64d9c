#include <algorithm>
#include <optional>

#include "tuner/base/interval.h"
#include "tuner/space/cpu/estimate.h"
#include "tuner/space/cpu/heuristic.h"

namespace kerntune {
namespace {

// A bound on the unrolled operations of one tile, for the sake of compile time.
constexpr double kMostTileOperations = 64;
constexpr double kMostUnrolledOperations = 128;
constexpr int64_t kLongestUnrolledAxis = 7;
constexpr int64_t kLongAxisUnroll = 8;
// Memory delivers more rows than these, side by side, more slowly.
constexpr int64_t kMostStreams = 8;

// A register tile: `along` vectors of one dimension, for each of `across` positions of another.
struct Tile {
  Dimension vector;
  int64_t lanes = 1;
  int64_t along = 1;
  Dimension other;
  int64_t across = 1;
};

class TileRanker {
 public:
  TileRanker(const StageFacts& facts, const StagePlan& fused)
      : facts_(facts),
        fused_(fused),
        dimensions_(dimensions_of(facts.pipeline, facts.stage, fused)) {}

  std::optional<RankedPlan> best_for(Dimension vector, int64_t lanes, int64_t along) const {
    std::optional<RankedPlan> best;
    const auto consider = [&](const Tile& tile) {
      if (!fits(tile)) return;
      RankedPlan tiling{plan_of(tile)};
      tiling.cycles = cycles_of(tiling.plan);
      if (best && tiling.cycles >= best->cycles) return;
      unroll_short_axes(tile, tiling.plan);
      unroll_long_axis(tile, tiling.plan);
      best = std::move(tiling);
    };
    consider({vector, lanes, along, vector, 1});
    // Between equals, the inner dimension wins, whose rows lie closer.
    for (auto next = dimensions_.rbegin(); next != dimensions_.rend(); ++next) {
      const Dimension other = *next;
      if (other == vector || reduced(other)) continue;
      for (int64_t across = 2; across <= std::min<int64_t>(16, facts_.extent(other)); ++across) {
        consider({vector, lanes, along, other, across});
      }
    }
    return best;
  }

 private:
  bool reduced(Dimension dimension) const { return is_reduced(facts_.stage, dimension); }

  bool transposes(const Tile& tile) const {
    const auto crosses = [&](const Addressing& access) {
      return access.stride(tile.other) == 1 && access.moves_with(tile.vector);
    };
    return tile.across > 1 &&
           (crosses(facts_.output) || std::ranges::any_of(facts_.operands, crosses));
  }

  bool fits(const Tile& tile) const {
    const int64_t size = tile.along * tile.across;
    if (size == 1) return true;
    if (!facts_.stage.reduces() && transposes(tile))
      return tile.along == 1 && tile.across <= tile.lanes;
    if (static_cast<double>(size) * facts_.operations > kMostTileOperations) return false;
    if (!facts_.stage.reduces()) return size <= 4;
    if (reduced(tile.vector) && tile.across > kMostStreams) return false;
    // Vectors that every row uses stay in registers; the other operands pass through one.
    int64_t shared = 0;
    for (const Addressing& access : facts_.operands) {
      if (tile.across > 1 && access.moves_with(tile.vector) && !access.moves_with(tile.other)) {
        shared += tile.along;
      }
    }
    // With nothing to share, a tile need only be large enough to hide latency.
    if (shared == 0) return size <= 8;
    return size + shared + (facts_.operations > 1 ? 3 : 1) <= facts_.limits.vector_registers;
  }

  // How many tiles read the same values of the operand.
  double reuse(const Addressing& access, const Tile& tile) const {
    double tiles = 1;
    for (Dimension dimension : dimensions_) {
      const int64_t size = dimension == tile.vector  ? tile.lanes * tile.along
                           : dimension == tile.other ? tile.across
                                                     : 1;
      if (!access.moves_with(dimension)) tiles *= ceil_div(facts_.extent(dimension), size);
    }
    return tiles;
  }

  StagePlan plan_of(const Tile& tile) const {
    StagePlan plan = fused_;
    plan.axes[tile.other.last].upcast = tile.across;
    plan.axes[tile.vector.last].upcast = tile.along;
    plan.axes[tile.vector.last].vector = tile.lanes;
    for (size_t i = 0; i < facts_.operands.size() && facts_.stage.reduces(); ++i) {
      const Addressing& access = facts_.operands[i];
      const double direct = load_cycles(facts_, access, tile.vector, tile.lanes,
                                        access.has_columns(tile.other) ? tile.across : 1);
      const double tiles = reuse(access, tile);
      const bool unaligned = access.moves_with(tile.vector) && !reduced(tile.vector) && tiles >= 16;
      const bool pays =
          facts_.prepared[i]
              ? tiles >= 2 || direct > 1 / kOperationsPerCycle
              : tiles >= 2 &&
                    ((direct - 1 / kOperationsPerCycle) * tiles > direct + 1.5 || unaligned);
      if (pays) {
        plan.pack[i] = kPackBlock;
      }
    }
    return plan;
  }

  // There are no blocks yet, so each operand counts as packed once.
  double cycles_of(const StagePlan& plan) const {
    StageSchedule schedule = cpu_schedule_of(facts_.pipeline, facts_.stage, plan, facts_.target);
    for (Staging& staging : schedule.stagings) staging.level = 0;
    return cpu_core_cycles(facts_, schedule, 1);
  }

  // Whether it alone picks a branch or a shift, as a nibble's place does. Only copies can fold
  // that.
  bool chooses(Dimension dimension) const {
    const Pipeline& pipeline = facts_.pipeline;
    return std::ranges::any_of(pipeline.nodes_under(facts_.stage.body), [&](NodeId id) {
      const Node& node = pipeline.kernel.nodes[id];
      return (node.op == Op::where || node.op == Op::shift_right) &&
             pipeline.free_axes[node.operands[node.op == Op::where ? 0 : 1]] ==
                 std::vector{facts_.stage.axes[dimension.last]};
    });
  }

  // A short innermost loop, such as a filter's taps, costs more to run than to copy. Where it
  // is divided along with the lanes, only copies have constant offsets, which shuffles can serve.
  void unroll_short_axes(const Tile& tile, StagePlan& plan) const {
    auto operations = static_cast<double>(tile.along * tile.across) * facts_.operations;
    for (auto dimension = dimensions_.rbegin(); dimension != dimensions_.rend(); ++dimension) {
      const int64_t extent = facts_.extent(*dimension);
      operations *= static_cast<double>(extent);
      const auto divides = [&](const Addressing& access) {
        return access.divided[dimension->last] && access.divided[tile.vector.last];
      };
      if (!reduced(*dimension) || *dimension == tile.vector || extent > kLongestUnrolledAxis ||
          operations >
              (std::ranges::any_of(facts_.operands, divides) || chooses(*dimension) ? 300 : 100)) {
        break;
      }
      plan.axes[dimension->last].unroll = extent;
    }
  }

  // A tile that fills the core has no slots to spare for its loop's counters and its prefetches.
  void unroll_long_axis(const Tile& tile, StagePlan& plan) const {
    if (std::ranges::count(facts_.prepared, true) == 0 || tile.across == 1) return;
    // Its copies would leave no room in the code to cut the borders off.
    const auto is_padded = [](const Addressing& access) {
      return std::ranges::count(access.guarded, true) > 0;
    };
    if (std::ranges::any_of(facts_.operands, is_padded)) return;
    const Dimension last = dimensions_.back();
    if (!reduced(last) || last == tile.vector || facts_.extent(last) < 2 * kLongAxisUnroll) return;
    const double operations = static_cast<double>(tile.along * tile.across) * facts_.operations;
    int64_t copies = kLongAxisUnroll;
    while (copies > 1 && (static_cast<double>(copies) * operations > kMostUnrolledOperations ||
                          facts_.extent(last) % copies != 0)) {
      copies /= 2;
    }
    plan.axes[last.last].unroll = copies;
  }

  const StageFacts& facts_;
  const StagePlan& fused_;
  std::vector<Dimension> dimensions_;
};

// Fuses the neighbours among the output axes, and among the reduction's, that every operand either
// moves with both of or neither. Unless eager, only where addresses stay linear and free of tests.
StagePlan fuse_neighbours(const StageFacts& facts, bool eager_outputs, bool eager_reduction) {
  StagePlan plan = plain_plan(facts.pipeline, facts.stage);
  const std::vector<Dimension> axes = dimensions_of(facts.pipeline, facts.stage, plan);
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    const Dimension outer = axes[i];
    const Dimension inner = axes[i + 1];
    const bool reduced = is_reduced(facts.stage, outer);
    if (reduced != is_reduced(facts.stage, inner) || facts.output.varies[inner.last]) continue;
    const bool eagerly = reduced ? eager_reduction : eager_outputs;
    const auto allows = [&](const Addressing& access) {
      return eagerly ? access.moves_with(outer) == access.moves_with(inner)
                     : access.is_even({outer.first, inner.last});
    };
    if (std::ranges::all_of(facts.operands, allows) &&
        std::ranges::all_of(facts.epilogue, allows)) {
      plan.axes[outer.first].fuse = 1;
    }
  }
  return plan;
}

std::vector<StagePlan> ways_to_fuse(const StageFacts& facts) {
  std::vector<StagePlan> plans;
  for (bool eager_outputs : {false, true}) {
    for (bool eager_reduction : {false, true}) {
      StagePlan plan = fuse_neighbours(facts, eager_outputs, eager_reduction);
      if (std::ranges::count(plans, plan) == 0) plans.push_back(std::move(plan));
    }
  }
  return plans;
}

}  // namespace

std::vector<std::vector<RankedPlan>> cpu_tilings(const StageFacts& facts) {
  std::vector<std::vector<RankedPlan>> families;
  for (const StagePlan& fused : ways_to_fuse(facts)) {
    const TileRanker ranker(facts, fused);
    for (Dimension dimension : dimensions_of(facts.pipeline, facts.stage, fused)) {
      const int64_t extent = facts.extent(dimension);
      const auto lanes = std::min<int64_t>(facts.lanes, power_of_two_from(extent));
      auto& family = families.emplace_back();
      for (int64_t along = 1; along <= std::min<int64_t>(8, ceil_div(extent, lanes)); ++along) {
        if (std::optional<RankedPlan> tiling = ranker.best_for(dimension, lanes, along)) {
          family.push_back(std::move(*tiling));
        }
      }
    }
  }
  return families;
}

}  // namespace kerntune
