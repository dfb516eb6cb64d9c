#include "tuner/space/gpu/tiling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"
#include "tuner/space/gpu/plan.h"
#include "tuner/space/gpu/rates.h"

namespace kerntune {
namespace {

// A longer loop would take many seconds to compile.
constexpr double kMostTileInstructions = 2048;
constexpr size_t kPlansOfEachKind = 3;

// Rows, then columns. With tensor cores, `upcast` counts matrices and `local` warps.
struct Shape {
  std::array<int64_t, 2> upcast;
  std::array<int64_t, 2> local;
};

constexpr std::array<Shape, 12> kThreadShapes{{
    {{8, 16}, {16, 16}},
    {{8, 16}, {16, 8}},
    {{8, 8}, {16, 16}},
    {{8, 8}, {8, 16}},
    {{8, 8}, {16, 8}},
    {{8, 4}, {8, 16}},
    {{8, 4}, {4, 32}},
    {{4, 4}, {16, 16}},
    {{4, 4}, {8, 16}},
    {{4, 4}, {16, 8}},
    {{4, 2}, {8, 16}},
    {{2, 2}, {8, 8}},
}};

constexpr std::array<Shape, 8> kWarpShapes{{
    {{4, 8}, {2, 4}},
    {{4, 8}, {2, 2}},
    {{4, 4}, {2, 4}},
    {{4, 4}, {2, 2}},
    {{2, 4}, {2, 4}},
    {{2, 4}, {2, 2}},
    {{1, 2}, {2, 2}},
    {{1, 1}, {1, 2}},
}};

// Of one term and its addition, beyond the operands. A product fuses with the addition.
double term_instructions(const Pipeline& pipeline, const Stage& stage) {
  constexpr double kFunctionInstructions = 30;
  double count = summed_factors(pipeline, stage) ? 0 : 1;
  for (NodeId id : pipeline.nodes_under(stage.body)) {
    const Op op = pipeline.kernel.nodes[id].op;
    if (pipeline.free_axes[id] != pipeline.free_axes[stage.body]) continue;
    count += op >= Op::exp || op == Op::div || op == Op::floor_div || op == Op::mod
                 ? kFunctionInstructions
                 : 1;
  }
  return std::max(1.0, count);
}

struct RankedPlan {
  StagePlan plan;
  double cycles;
};

class Tiler {
 public:
  Tiler(const Pipeline& pipeline, const Stage& stage, const StagePlan& fused, const Target& target,
        Reuse reuse)
      : pipeline_(pipeline),
        stage_(stage),
        fused_(fused),
        target_(target),
        sides_{reuse.rows, reuse.columns},
        depth_(dimensions_of(pipeline, stage, fused).back()),
        term_instructions_(term_instructions(pipeline, stage)) {}

  // The best depth, buffering and split of each shape, for the best few shapes.
  std::vector<RankedPlan> best(std::span<const Shape> shapes, const MatrixUnit* unit) const {
    std::vector<RankedPlan> found;
    for (const Shape& shape : shapes) {
      std::vector<RankedPlan> variants;
      for (int64_t steps :
           unit != nullptr ? std::vector<int64_t>{4, 2, 1} : std::vector<int64_t>{16, 8, 4}) {
        for (int64_t buffers = unit != nullptr ? 3 : 2; buffers >= 2; --buffers) {
          add_splits(plan_of(shape, unit, steps, buffers), unit, variants);
        }
      }
      if (!variants.empty()) found.push_back(std::ranges::min(variants, {}, &RankedPlan::cycles));
    }
    std::ranges::stable_sort(found, {}, &RankedPlan::cycles);
    if (found.size() > kPlansOfEachKind) found.resize(kPlansOfEachKind);
    return found;
  }

 private:
  StagePlan plan_of(const Shape& shape, const MatrixUnit* unit, int64_t steps,
                    int64_t buffers) const {
    StagePlan plan = fused_;
    plan.matrix = unit != nullptr ? 1 : 0;
    plan.buffers = buffers;
    // Without tensor cores, a thread reads runs of its rows and columns at each step.
    for (size_t operand = 0; operand < plan.pack.size(); ++operand) {
      const NodeId node = stage_.operands[operand];
      if (depends(pipeline_, stage_, node, sides_[0]) !=
          depends(pipeline_, stage_, node, sides_[1])) {
        plan.pack[operand] = unit != nullptr ? kPackAsStored : kPackTransposed;
      }
    }
    for (size_t side = 0; side < 2; ++side) {
      AxisPlan& axis = plan.axes[sides_[side].last];
      axis.upcast = shape.upcast[side];
      axis.local = shape.local[side];
      if (unit != nullptr) continue;
      axis.vector = kWidestAccessBytes / bytes_of(pipeline_.kernel.nodes[stage_.body].type);
      axis.lanes = side == 0 ? 4 : 8;
    }
    // Blocks that run together then cover a squarer patch of the output, whose operands L2 can
    // hold.
    plan.axes[sides_[0].last].swizzle = 8;
    plan.axes[depth_.last].unroll = steps;
    return plan;
  }

  void add_splits(StagePlan plan, const MatrixUnit* unit, std::vector<RankedPlan>& variants) const {
    for (int64_t split = 1; split <= 64; split *= 2) {
      plan.axes[depth_.last].split = split;
      const StageSchedule schedule = gpu_schedule_of(pipeline_, stage_, plan, target_);
      if (thread_block_of(schedule.loops, target_).threads > target_.limits.block_threads ||
          shared_bytes_of(pipeline_, stage_, schedule, target_) > target_.limits.shared_bytes ||
          schedule.count(Role::upcast) * schedule.count(Role::unroll) * term_instructions_ >
              kMostTileInstructions ||
          !fits_registers(pipeline_, stage_, schedule, target_)) {
        return;
      }
      variants.push_back({plan, cycles(schedule, unit)});
      if (schedule.count(Role::grid) >= 2 * target_.limits.compute_units ||
          schedule.count(Role::serial) < 8) {
        return;
      }
    }
  }

  // To fetch one run and put it into shared memory.
  double copy_instructions(const Staging& staging, const SharedTile& tile) const {
    const Addressing source = addressing_of(pipeline_, stage_, stage_.operands[staging.operand]);
    double instructions = 3 + (staging.along ? static_cast<double>(tile.run) : 0);
    for (const TileSide& side : tile.sides) {
      if (!source.stride(side.dimension) || source.is_guarded(side.dimension)) instructions += 8;
    }
    return instructions;
  }

  double cycles(const StageSchedule& schedule, const MatrixUnit* unit) const {
    const double warps = std::ceil(
        static_cast<double>(thread_block_of(schedule.loops, target_).threads) / kWarpThreads);
    const double products = warps * schedule.count(Role::upcast) * schedule.count(Role::unroll);
    // What one block takes for each pair of copies.
    double instructions = products * term_instructions_ + 20 * warps;
    double global_bytes = 0;
    double shared_bytes = 0;
    for (const Staging& staging : schedule.stagings) {
      const SharedTile tile = shared_tile_of(pipeline_, stage_, schedule, staging);
      const auto runs = static_cast<double>(tile.runs());
      instructions += runs / kWarpThreads * copy_instructions(staging, tile);
      global_bytes += runs * static_cast<double>(tile.run * bytes_of(tile.type));
      double read = warps * bytes_of(tile.type);
      for (const Loop& loop : staged_loops(pipeline_, stage_, schedule, staging)) {
        if (in_tile(loop.role)) read *= static_cast<double>(loop.extent);
      }
      // Lanes that read the same address share its cost.
      shared_bytes += unit != nullptr ? read : read * kWarpThreads / 2;
      if (unit == nullptr) instructions += read / kWidestAccessBytes;
    }
    const double step = std::max({instructions / kWarpInstructionsPerCycle,
                                  unit != nullptr ? products / kMatricesPerCycle : 0,
                                  (shared_bytes + global_bytes) / kSharedBytesPerCycle,
                                  global_bytes / kGlobalBytesPerCycle}) +
                        global_bytes / kSharedBytesPerCycle / 4 + kBarrierCycles;
    const double blocks = std::ceil(schedule.count(Role::grid) / target_.limits.compute_units);
    const double idling = std::sqrt(std::max(1.0, kWarpsToStayBusy / (blocks * warps)));
    const double waiting = kMemoryLatency / std::max(1, schedule.stagings[0].buffers - 1);
    double total = (schedule.count(Role::serial) + 1) * std::max(blocks * step * idling, waiting);

    double parts = 1;
    for (const Loop& loop : schedule.loops) {
      if (loop.role == Role::grid && is_reduced(stage_, loop.dimension))
        parts *= static_cast<double>(loop.extent);
    }
    if (parts > 1) {
      const auto outputs = static_cast<double>(pipeline_.kernel.tensors[stage_.target].elements());
      total +=
          kLaunchCycles + 8 * parts * outputs / kGlobalBytesPerCycle / target_.limits.compute_units;
    }
    return total;
  }

  const Pipeline& pipeline_;
  const Stage& stage_;
  const StagePlan& fused_;
  const Target& target_;
  std::array<Dimension, 2> sides_;
  Dimension depth_;
  double term_instructions_;
};

}  // namespace

std::vector<StagePlan> gpu_tilings(const Pipeline& pipeline, const Stage& stage,
                                   const StagePlan& fused, const Target& target) {
  const std::optional<Reuse> reuse =
      reuse_of(pipeline, stage, dimensions_of(pipeline, stage, fused));
  if (!reuse) return {};
  const Tiler tiler(pipeline, stage, fused, target, *reuse);
  std::vector<RankedPlan> estimates = tiler.best(kThreadShapes, nullptr);
  if (const MatrixUnit* unit = matrix_unit_for(pipeline, stage, target)) {
    std::ranges::move(tiler.best(kWarpShapes, unit), std::back_inserter(estimates));
  }
  std::ranges::stable_sort(estimates, {}, &RankedPlan::cycles);
  std::vector<StagePlan> plans;
  plans.reserve(estimates.size());
  for (RankedPlan& estimate : estimates) plans.push_back(std::move(estimate.plan));
  return plans;
}

}  // namespace kerntune
