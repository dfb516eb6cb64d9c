#include <algorithm>
#include <array>
#include <span>

#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"
#include "tuner/space/estimator.h"
#include "tuner/space/gpu/heuristic.h"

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

constexpr std::array<Shape, 10> kWarpShapes{{
    {{4, 8}, {2, 4}},
    {{4, 8}, {2, 2}},
    {{4, 8}, {4, 1}},
    {{4, 8}, {1, 4}},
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

class Tiler {
 public:
  Tiler(const StageFacts& facts, const StagePlan& fused, Reuse reuse)
      : facts_(facts), fused_(fused), sides_{reuse.rows, reuse.columns} {}

  // The best depth, buffering and split of each shape, for the best few shapes.
  std::vector<RankedPlan> best(std::span<const Shape> shapes, const MatrixUnit* unit) const {
    std::vector<RankedPlan> found;
    if (unit != nullptr && product_ && !product_->scales_last(pipeline_, stage_, depth_, unit->k))
      return found;
    for (const Shape& shape : shapes) {
      std::vector<RankedPlan> variants;
      for (int64_t steps :
           unit != nullptr ? std::vector<int64_t>{4, 2, 1} : std::vector<int64_t>{16, 8, 4}) {
        for (int64_t buffers = unit != nullptr ? 3 : 2; buffers >= 2; --buffers) {
          StagePlan plan = plan_of(shape, unit, steps, buffers);
          add_splits(plan, variants);
          if (unit == nullptr) continue;
          std::ranges::replace(plan.pack, kPackAsStored, kPackSwizzled);
          add_splits(plan, variants);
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
      if (unit != nullptr) {
        if (product_ && product_->factor_of(static_cast<int>(operand)) != nullptr)
          plan.pack[operand] = kPackAsStored;
      } else if (depends(pipeline_, stage_, node, sides_[0]) !=
                 depends(pipeline_, stage_, node, sides_[1])) {
        plan.pack[operand] = kPackTransposed;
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

  void add_splits(StagePlan plan, std::vector<RankedPlan>& variants) const {
    for (int64_t split = 1; split <= 64; split *= 2) {
      plan.axes[depth_.last].split = split;
      const StageSchedule schedule = gpu_schedule_of(pipeline_, stage_, plan, target_);
      if (thread_block_of(schedule.loops, target_).threads > target_.limits.block_threads ||
          shared_bytes_of(pipeline_, stage_, schedule, target_) > target_.limits.shared_bytes ||
          schedule.count(Role::upcast) * schedule.count(Role::unroll) *
                  (plan.matrix != 0 ? 1 : term_instructions_) >
              kMostTileInstructions ||
          !fits_registers(pipeline_, stage_, schedule, target_)) {
        return;
      }
      variants.push_back({plan, gpu_estimate(facts_, schedule).cost});
      if (schedule.count(Role::grid) >= 2 * target_.limits.compute_units ||
          schedule.count(Role::serial) < 8) {
        return;
      }
    }
  }

  const StageFacts& facts_;
  const Pipeline& pipeline_ = facts_.pipeline;
  const Stage& stage_ = facts_.stage;
  const Target& target_ = facts_.target;
  const StagePlan& fused_;
  std::array<Dimension, 2> sides_;
  Dimension depth_ = dimensions_of(pipeline_, stage_, fused_).back();
  std::optional<MatrixProduct> product_ = matrix_product_of(pipeline_, stage_);
  double term_instructions_ = term_instructions(pipeline_, stage_);
};

// One loop over all terms keeps the copies flowing. One over the last axis alone has cheaper
// addresses, and starts them again for each step of the others.
std::vector<StagePlan> ways_to_fuse_depth(const StageFacts& facts, const StagePlan& fused) {
  const Stage& stage = facts.stage;
  std::vector<Dimension> axes = dimensions_of(facts.pipeline, stage, neutral_plan(stage));
  std::erase_if(axes, [&](Dimension axis) { return !is_reduced(stage, axis); });
  std::vector<StagePlan> ways{fused};
  for (const int64_t fuses : {1, 0}) {
    StagePlan plan = fused;
    for (size_t i = 0; i + 1 < axes.size(); ++i) plan.axes[axes[i].last].fuse = fuses;
    if (std::ranges::count(ways, plan) == 0) ways.push_back(std::move(plan));
  }
  return ways;
}

}  // namespace

std::vector<RankedPlan> gpu_tilings(const StageFacts& facts, const StagePlan& fused, Reuse reuse) {
  std::vector<RankedPlan> plans = Tiler(facts, fused, reuse).best(kThreadShapes, nullptr);
  if (const MatrixUnit* unit = matrix_unit_for(facts.pipeline, facts.stage, facts.target)) {
    std::vector<RankedPlan> own;
    for (const StagePlan& depths : ways_to_fuse_depth(facts, fused))
      std::ranges::move(Tiler(facts, depths, reuse).best(kWarpShapes, unit),
                        std::back_inserter(own));
    std::ranges::stable_sort(own, {}, &RankedPlan::cycles);
    if (own.size() > kPlansOfEachKind + 1) own.resize(kPlansOfEachKind + 1);
    std::ranges::move(own, std::back_inserter(plans));
  }
  std::ranges::stable_sort(plans, {}, &RankedPlan::cycles);
  return plans;
}

}  // namespace kerntune
