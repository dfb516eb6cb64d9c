#include "tuner/space/gpu/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"

namespace kerntune {
namespace {

// The parts of the nest, outermost first.
enum class GpuBand : uint8_t {
  split,
  grid,
  swizzle,
  warps,
  lanes,
  output_blocks,
  reduction_blocks,
  reduction,
  unrolled,
  upcast,
  matrix
};

struct PlacedGpuLoop {
  GpuBand band;
  int64_t rank;
  Loop loop;
};

// Adds one dimension's digits, from the least significant up.
class Digits {
 public:
  Digits(Dimension dimension, int64_t extent, std::vector<PlacedGpuLoop>& loops)
      : dimension_(dimension), extent_(extent), loops_(loops) {}

  // How many more steps cover the dimension.
  int64_t rest() const { return ceil_div(extent_, stride_); }
  int64_t stride() const { return stride_; }

  void add(GpuBand band, int64_t rank, int64_t count, Role role) {
    if (rest() == 1 || count == 1) return;
    if (role != Role::matrix) count = std::min(count, 2 * rest());  // Keeps products small.
    loops_.push_back({band, rank, {dimension_, stride_, count, role}});
    stride_ *= count;
  }

 private:
  Dimension dimension_;
  int64_t extent_;
  int64_t stride_ = 1;
  std::vector<PlacedGpuLoop>& loops_;
};

// A thread takes `run` neighbours, then the other lanes take theirs, and so on in turns.
void place_output(Digits digits, const AxisPlan& plan, bool is_coalesced, bool has_matrix) {
  const int64_t run = has_matrix ? plan.upcast : std::gcd(plan.vector, plan.upcast);
  const int64_t lanes = has_matrix ? 1 : std::gcd(plan.lanes, plan.local);
  if (lanes == 1) {
    digits.add(GpuBand::upcast, 0, plan.upcast, Role::upcast);
    digits.add(is_coalesced ? GpuBand::lanes : GpuBand::warps, 1, plan.local, Role::local);
  } else {
    digits.add(GpuBand::upcast, 0, run, Role::upcast);
    digits.add(GpuBand::lanes, is_coalesced ? 1 : 0, lanes, Role::local);
    digits.add(GpuBand::upcast, -1, plan.upcast / run, Role::upcast);
    digits.add(GpuBand::warps, is_coalesced ? 1 : 0, plan.local / lanes, Role::local);
  }
  // Equal groups leave the fewest blocks idle.
  const int64_t groups = ceil_div(digits.rest(), plan.swizzle);
  digits.add(GpuBand::swizzle, plan.order, ceil_div(digits.rest(), groups), Role::grid);
  digits.add(GpuBand::grid, plan.order, digits.rest(), Role::grid);
}

void place_reduction(Digits digits, const AxisPlan& plan, bool is_coalesced, bool stages) {
  const int64_t run = plan.group == 1 ? plan.unroll : std::gcd(plan.vector, plan.unroll);
  digits.add(GpuBand::unrolled, 0, run, Role::unroll);
  digits.add(is_coalesced ? GpuBand::lanes : GpuBand::warps, is_coalesced ? 1 : -1, plan.group,
             Role::group);
  digits.add(GpuBand::unrolled, -1, plan.unroll / run, Role::unroll);
  const int64_t steps = ceil_div(digits.rest(), plan.split);
  const int64_t inner = stages ? std::clamp<int64_t>(plan.block / digits.stride(), 1, steps) : 1;
  digits.add(GpuBand::reduction, 0, inner, Role::serial);
  digits.add(GpuBand::reduction_blocks, plan.order, ceil_div(steps, inner), Role::serial);
  digits.add(GpuBand::split, 0, digits.rest(), Role::grid);
}

std::optional<Dimension> last_output_in_block(const Pipeline& pipeline, const Stage& stage,
                                              const StageSchedule& schedule,
                                              const Staging& staging) {
  std::optional<Dimension> last;
  for (const Loop& loop : staged_loops(pipeline, stage, schedule, staging)) {
    if (!is_reduced(stage, loop.dimension)) last = std::max(last, std::optional(loop.dimension));
  }
  return last;
}

}  // namespace

std::optional<Reuse> reuse_of(const Pipeline& pipeline, const Stage& stage,
                              const std::vector<Dimension>& dimensions) {
  if (dimensions.empty() || !is_reduced(stage, dimensions.back())) return std::nullopt;
  // Of the dimensions that only one of two operands varies with, the last that is not much shorter.
  const auto own_dimension = [&](NodeId operand, NodeId other) {
    std::optional<Dimension> chosen;
    for (Dimension dimension : dimensions) {
      if (is_reduced(stage, dimension) || !depends(pipeline, stage, operand, dimension) ||
          depends(pipeline, stage, other, dimension)) {
        continue;
      }
      const int64_t extent = extent_of(pipeline, stage, dimension);
      if (!chosen || extent >= kWarpThreads || extent >= extent_of(pipeline, stage, *chosen)) {
        chosen = dimension;
      }
    }
    return chosen;
  };
  for (NodeId a : stage.operands) {
    for (NodeId b : stage.operands) {
      const std::optional<Dimension> rows = own_dimension(a, b);
      const std::optional<Dimension> columns = own_dimension(b, a);
      if (rows && columns && *rows < *columns) return Reuse{*rows, *columns};
    }
  }
  return std::nullopt;
}

Dimension coalesced_dimension(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const std::vector<Dimension>& dimensions) {
  const auto points = [&](const Addressing& access) {
    double product = 1;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      if (access.strides[axis] != 0) product *= static_cast<double>(access.extents[axis]);
    }
    return product;
  };
  Addressing largest = output_addressing(pipeline, stage);
  for (size_t operand = 0; operand < plan.pack.size(); ++operand) {
    if (plan.pack[operand] != kPackNever) continue;
    Addressing access = addressing_of(pipeline, stage, stage.operands[operand]);
    if (points(access) > points(largest)) largest = std::move(access);
  }
  return std::ranges::min(dimensions, {}, [&](Dimension d) { return largest.scatter(d); });
}

StageSchedule gpu_schedule_of(const Pipeline& pipeline, const Stage& stage, const StagePlan& plan,
                              const Target& target) {
  const std::vector<Dimension> dimensions = dimensions_of(pipeline, stage, plan);
  if (dimensions.empty()) return {};
  const Dimension coalesced = coalesced_dimension(pipeline, stage, plan, dimensions);
  const std::optional<Reuse> reuse = reuse_of(pipeline, stage, dimensions);
  const MatrixUnit* unit =
      plan.matrix != 0 && reuse ? matrix_unit_for(pipeline, stage, target) : nullptr;
  const bool stages = std::ranges::count(plan.pack, kPackNever) < std::ssize(plan.pack);

  std::vector<PlacedGpuLoop> loops;
  for (Dimension dimension : dimensions) {
    const int64_t extent = extent_of(pipeline, stage, dimension);
    Digits digits(dimension, extent, loops);
    if (unit != nullptr && reuse) {
      if (dimension == reuse->rows) digits.add(GpuBand::matrix, 0, unit->m, Role::matrix);
      if (dimension == reuse->columns) digits.add(GpuBand::matrix, 1, unit->n, Role::matrix);
      if (dimension == dimensions.back()) digits.add(GpuBand::matrix, 2, unit->k, Role::matrix);
    }
    AxisPlan knobs = fused_plan(plan, dimension, extent);
    if (stage.placed) knobs.split = knobs.swizzle = 1;
    if (is_reduced(stage, dimension)) {
      place_reduction(digits, knobs, dimension == coalesced, stages);
    } else {
      place_output(digits, knobs, dimension == coalesced, unit != nullptr);
    }
  }
  // One block computes all of a group's tile.
  for (PlacedGpuLoop& placed : loops) {
    if (!stage.placed || placed.band != GpuBand::grid) continue;
    placed.band = GpuBand::output_blocks;
    placed.loop.role = Role::serial;
  }
  std::ranges::stable_sort(
      loops, {}, [](const PlacedGpuLoop& placed) { return std::pair(placed.band, placed.rank); });

  StageSchedule schedule;
  for (const PlacedGpuLoop& placed : loops) schedule.loops.push_back(placed.loop);
  const auto level = static_cast<int>(
      std::ranges::lower_bound(loops, GpuBand::reduction, {}, &PlacedGpuLoop::band) -
      loops.begin());
  const int buffers = level > schedule.parallel_loops() ? static_cast<int>(plan.buffers) : 1;
  for (int operand = 0; operand < std::ssize(plan.pack); ++operand) {
    if (plan.pack[operand] == kPackNever) continue;
    Staging staging{level, operand, std::nullopt, buffers};
    if (unit != nullptr && unit->needs_rows_along_depth()) {
      staging.along = dimensions.back();
    } else if (plan.pack[operand] == kPackTransposed) {
      staging.along = last_output_in_block(pipeline, stage, schedule, staging);
    }
    schedule.stagings.push_back(staging);
  }
  canonicalize(pipeline, stage, schedule);
  for (Staging& staging : schedule.stagings) {
    staging.swizzled = plan.pack[staging.operand] == kPackSwizzled &&
                       shared_tile_of(pipeline, stage, schedule, staging).can_swizzle();
  }
  return schedule;
}

}  // namespace kerntune
