#include "tuner/space/cpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <span>

#include "tuner/base/interval.h"

namespace kerntune {
namespace {

constexpr double kLoopCycles = 1;
// A bound on the unrolled operations of one tile, for the sake of compile time.
constexpr double kMostTileOperations = 64;
constexpr int64_t kLongestUnrolledAxis = 7;
constexpr int64_t kPageBytes = 4096;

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

  const std::vector<Dimension>& dimensions() const { return dimensions_; }

  std::optional<Tiling> best_for(Dimension vector, int64_t lanes, int64_t along) const {
    std::optional<Tiling> best;
    const auto consider = [&](const Tile& tile) {
      if (!fits(tile)) return;
      Tiling tiling = estimate(tile);
      if (!best || tiling.cycles < best->cycles) best = std::move(tiling);
    };
    consider({vector, lanes, along, vector, 1});
    for (Dimension other : dimensions_) {
      if (other == vector || reduced(other)) continue;
      for (int64_t across = 2; across <= std::min<int64_t>(16, facts_.extent(other)); ++across) {
        consider({vector, lanes, along, other, across});
      }
    }
    return best;
  }

 private:
  bool reduced(Dimension dimension) const { return is_reduced(facts_.stage, dimension); }

  static double loads(const Addressing& access, const Tile& tile, int64_t along, int64_t across) {
    return static_cast<double>((access.moves_with(tile.vector) ? along : 1) *
                               (access.moves_with(tile.other) ? across : 1));
  }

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

  double direct_cycles(const Addressing& access, const Tile& tile) const {
    const int64_t columns = access.has_columns(tile.other) ? tile.across : 1;
    double cycles = move_cycles(access, tile.vector, tile.lanes, columns) +
                    access.operations / kOperationsPerCycle;
    if (std::ranges::count(access.guarded, true) > 0) {
      // On a fused dimension, no part of the loop is free of tests.
      cycles += access.is_guarded(tile.vector) && tile.vector.first < tile.vector.last ? 1.5 : 0.4;
    }
    return cycles;
  }

  double packing_cycles(const Addressing& access, const Tile& tile) const {
    double vectors = 1;
    int64_t columns = 1;
    double divisions = 0;
    for (Dimension dimension : dimensions_) {
      if (!access.moves_with(dimension)) continue;
      const int64_t extent = facts_.extent(dimension);
      vectors *=
          static_cast<double>(dimension == tile.vector ? ceil_div(extent, tile.lanes) : extent);
      if (dimension != tile.vector && access.has_columns(dimension)) columns = extent;
      // A vector shares them among its lanes.
      if (!access.moves_with(tile.vector) &&
          (!access.stride(dimension) || access.is_guarded(dimension))) {
        divisions += dimension.last - dimension.first;
      }
    }
    const bool guarded = std::ranges::count(access.guarded, true) > 0;
    return vectors * (move_cycles(access, tile.vector, tile.lanes, columns) + 1.5 +
                      (guarded ? 2 : 0) + access.operations + divisions * kDivisionCycles);
  }

  // How many tiles read the same values of the operand.
  double reuse(const Addressing& access, const Tile& tile) const {
    double tiles = 1;
    for (Dimension dimension : dimensions_) {
      if (!access.moves_with(dimension)) tiles *= tiles_along(dimension, tile);
    }
    return tiles;
  }

  double tiles_along(Dimension dimension, const Tile& tile) const {
    const int64_t size = dimension == tile.vector  ? tile.lanes * tile.along
                         : dimension == tile.other ? tile.across
                                                   : 1;
    return static_cast<double>(ceil_div(facts_.extent(dimension), size));
  }

  // Whether the reduction walks the operand in steps too long for caches to hold it well.
  bool is_scattered(const Addressing& access) const {
    double steps = 1;
    bool long_steps = false;
    for (Dimension dimension : dimensions_) {
      if (!reduced(dimension) || !access.moves_with(dimension)) continue;
      steps *= static_cast<double>(facts_.extent(dimension));
      long_steps |= std::abs(access.stride(dimension).value_or(1024)) * access.bytes > 256;
    }
    return long_steps && steps >= 64;
  }

  // One step of the reduction, or the whole of a stage without one, on a tile or its tail.
  double step_cycles(const Tile& tile, const std::vector<double>& per_load, int64_t along,
                     int64_t across) const {
    double memory = 0;
    for (size_t i = 0; i < per_load.size(); ++i) {
      // Vectors stream from L2, while a broadcast shares its cache line with the next steps.
      const double weight = facts_.operands[i].moves_with(tile.vector) ? 2 : 1;
      memory += loads(facts_.operands[i], tile, along, across) * per_load[i] * weight;
    }
    const double arithmetic =
        static_cast<double>(along * across) * facts_.operations / kOperationsPerCycle;
    return std::max({memory, arithmetic, facts_.stage.reduces() ? kLatency : 0}) +
           0.25 * std::min(memory, arithmetic) + kLoopCycles;
  }

  double loop_cycles(const Tile& tile, const std::vector<double>& per_load) const {
    const int64_t vectors = ceil_div(facts_.extent(tile.vector), tile.lanes);
    const int64_t rows = tile.across > 1 ? facts_.extent(tile.other) : 1;
    double cycles = 0;
    for (const auto& [along, along_count] : {std::pair(tile.along, vectors / tile.along),
                                             std::pair(vectors % tile.along, int64_t{1})}) {
      for (const auto& [across, across_count] : {std::pair(tile.across, rows / tile.across),
                                                 std::pair(rows % tile.across, int64_t{1})}) {
        if (along == 0 || across == 0) continue;
        cycles += static_cast<double>(along_count * across_count) *
                  step_cycles(tile, per_load, along, across);
      }
    }
    for (Dimension dimension : dimensions_) {
      if (dimension != tile.vector && (dimension != tile.other || tile.across == 1)) {
        cycles *= static_cast<double>(facts_.extent(dimension));
      }
    }
    return cycles;
  }

  double output_cycles(const Tile& tile) const {
    auto results =
        static_cast<double>(facts_.pipeline.kernel.tensors[facts_.stage.target].elements());
    if (reduced(tile.vector)) {
      return results *
             (2 * std::log2(static_cast<double>(tile.lanes)) + static_cast<double>(tile.along));
    }
    const int64_t extent = facts_.extent(tile.vector);
    results *= static_cast<double>(ceil_div(extent, tile.lanes)) / static_cast<double>(extent);
    // Stores weigh more than loads, so a transposition writes along its vectors.
    double cycles = 3 * direct_cycles(facts_.output, tile);
    for (const Addressing& access : facts_.epilogue) cycles += direct_cycles(access, tile);
    return results * cycles;
  }

  Tiling estimate(const Tile& tile) const {
    Tiling tiling{fused_, output_cycles(tile)};
    StagePlan& plan = tiling.plan;
    plan.axes[tile.other.last].upcast = tile.across;
    plan.axes[tile.vector.last].upcast = tile.along;
    plan.axes[tile.vector.last].vector = tile.lanes;

    std::vector<double> per_load;
    for (size_t i = 0; i < facts_.operands.size(); ++i) {
      const Addressing& access = facts_.operands[i];
      const double direct = direct_cycles(access, tile) * (is_scattered(access) ? 4 : 1);
      const double tiles = reuse(access, tile);
      const bool unaligned = access.moves_with(tile.vector) && !reduced(tile.vector) && tiles >= 16;
      const bool packs = facts_.stage.reduces() && tiles >= 2 &&
                         ((direct - 1 / kOperationsPerCycle) * tiles > direct + 1.5 || unaligned);
      per_load.push_back(packs ? 1 / kOperationsPerCycle : direct);
      if (packs) plan.pack[i] = kPackBlock;
      tiling.cycles += tiling.packing.emplace_back(packs ? packing_cycles(access, tile) : 0);
    }
    tiling.cycles += loop_cycles(tile, per_load);
    // Between near equals, the tile with less code and fewer streams through memory.
    tiling.cycles *= 1 + 0.001 * static_cast<double>(tile.along + 2 * tile.across);
    unroll_short_axes(tile, plan);
    return tiling;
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
          operations > (std::ranges::any_of(facts_.operands, divides) ? 300 : 100)) {
        break;
      }
      plan.axes[dimension->last].unroll = extent;
    }
  }

  const StageFacts& facts_;
  const StagePlan& fused_;
  std::vector<Dimension> dimensions_;
};

// Fuses the neighbours among the output axes, or the reduction's, that every operand either moves
// with both of or neither. Unless `eagerly`, only where addresses stay linear and free of tests.
void fuse_neighbours(const StageFacts& facts, bool of_reduction, bool eagerly, StagePlan& plan) {
  const std::vector<Dimension> axes =
      dimensions_of(facts.pipeline, facts.stage, plain_plan(facts.pipeline, facts.stage));
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    const Dimension outer = axes[i];
    const Dimension inner = axes[i + 1];
    if (is_reduced(facts.stage, outer) != of_reduction ||
        is_reduced(facts.stage, inner) != of_reduction) {
      continue;
    }
    const auto allows = [&](const Addressing& access) {
      const Dimension both{outer.first, inner.last};
      return eagerly ? access.moves_with(outer) == access.moves_with(inner)
                     : access.stride(both).has_value() && !access.is_guarded(both);
    };
    if (std::ranges::all_of(facts.operands, allows) &&
        std::ranges::all_of(facts.epilogue, allows)) {
      plan.axes[outer.first].fuse = 1;
    }
  }
}

std::vector<StagePlan> ways_to_fuse(const StageFacts& facts) {
  std::vector<StagePlan> plans;
  for (bool eager_outputs : {false, true}) {
    for (bool eager_reduction : {false, true}) {
      StagePlan plan = plain_plan(facts.pipeline, facts.stage);
      fuse_neighbours(facts, false, eager_outputs, plan);
      fuse_neighbours(facts, true, eager_reduction, plan);
      if (std::ranges::count(plans, plan) == 0) plans.push_back(std::move(plan));
    }
  }
  return plans;
}

// An operand read straight from memory through fused axes that do not lie evenly needs a division
// at every step.
double division_penalty(const StageFacts& facts, const StagePlan& plan) {
  for (Dimension dimension : dimensions_of(facts.pipeline, facts.stage, plan)) {
    for (size_t i = 0; i < facts.operands.size(); ++i) {
      const Addressing& access = facts.operands[i];
      if (dimension.first < dimension.last && plan.pack[i] == kPackNever &&
          (!access.stride(dimension) || access.is_guarded(dimension))) {
        return 2;
      }
    }
  }
  return 1;
}

}  // namespace

double move_cycles(const Addressing& access, Dimension dimension, int64_t lanes, int64_t columns) {
  const std::optional<int64_t> stride = lanes == 1 ? 0 : access.stride(dimension);
  const auto width = static_cast<double>(lanes);
  if (stride == 0 || stride == 1) return 1 / kOperationsPerCycle;
  if (stride == 2) return 2;
  if (!stride) {
    const int64_t row = access.extents[dimension.last];
    const int64_t step = access.strides[dimension.last].value_or(0);
    return loads_by_rows(lanes, row, step) ? 2.0 * step * rows_in_vector(lanes, row) : 2.5 * width;
  }
  if (columns < std::max<int64_t>(2, lanes / 4)) {
    // Lanes that lie pages apart miss the TLB, and compete for few sets of the cache.
    return (std::abs(*stride) * access.bytes >= kPageBytes ? 5 : 2.5) * width;
  }
  return (1 + std::log2(width)) * width / static_cast<double>(std::min(columns, lanes));
}

double busiest_share(const StageFacts& facts, const StageSchedule& schedule, int threads) {
  const std::span grid(schedule.loops.data(), schedule.parallel_loops());
  int64_t tasks = 1;
  for (const Loop& loop : grid) tasks *= loop.extent;
  if (tasks > 64 * threads) return 1.0 / threads;
  double busiest = 0;  // The first thread is, since only the last tasks are short.
  for (int64_t task = 0; task < ceil_div(tasks, threads); ++task) {
    double share = 1;
    int64_t rest = task;
    for (auto loop = grid.rbegin(); loop != grid.rend(); rest /= loop->extent, ++loop) {
      const int64_t extent = facts.extent(loop->dimension);
      const int64_t size = std::min(loop->stride, extent - rest % loop->extent * loop->stride);
      share *= static_cast<double>(size) / static_cast<double>(extent);
    }
    busiest += share;
  }
  return busiest;
}

std::vector<TilingFamily> find_tilings(const StageFacts& facts) {
  std::vector<TilingFamily> families;
  for (const StagePlan& fused : ways_to_fuse(facts)) {
    const TileRanker estimator(facts, fused);
    for (Dimension dimension : estimator.dimensions()) {
      const int64_t extent = facts.extent(dimension);
      const auto lanes =
          std::min<int64_t>(facts.lanes, std::bit_ceil(static_cast<uint64_t>(extent)));
      TilingFamily& family = families.emplace_back();
      for (int64_t along = 1; along <= std::min<int64_t>(8, ceil_div(extent, lanes)); ++along) {
        if (std::optional<Tiling> tiling = estimator.best_for(dimension, lanes, along)) {
          tiling->cycles *= division_penalty(facts, tiling->plan);
          family.push_back(std::move(*tiling));
        }
      }
    }
  }
  return families;
}

}  // namespace kerntune
