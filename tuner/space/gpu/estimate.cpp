// Counts the cycles of a GPU schedule: its instructions, its traffic, and how well its warps hide
// latency. The rates are typical of recent GPUs, and have not been compared with one.
#include <algorithm>
#include <cmath>

#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"
#include "tuner/space/estimator.h"
#include "tuner/space/gpu/plan.h"

namespace kerntune {
namespace {

// What one compute unit does in a cycle, and what waiting costs.
constexpr double kWarpInstructionsPerCycle = 4;
constexpr double kMatricesPerCycle = 0.6;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kGlobalBytesPerCycle = 24;
constexpr double kMemoryLatency = 700;
constexpr double kBarrierCycles = 80;
constexpr double kLaunchCycles = 4000;
constexpr double kWarpsToStayBusy = 8;
constexpr double kSectorBytes = 32;
constexpr double kResidentThreads = 2048;
constexpr double kResidentBlocks = 32;
constexpr double kSumsOfMatrix = 4;  // In each thread.

// The iterations of the loops, over those that the stage needs.
double padding_ratio(const StageFacts& facts, const StageSchedule& schedule) {
  double ratio = 1;
  for (const Loop& loop : schedule.loops) {
    ratio *= static_cast<double>(loop.extent);
    if (loop.stride == 1) ratio /= static_cast<double>(facts.extent(loop.dimension));
  }
  return ratio;
}

// What one block does in all.
struct BlockWork {
  double instructions = 0;  // Of warps.
  double matrices = 0;
  double global_bytes = 0;
  double shared_bytes = 0;
  double waits = 1;   // For memory, one after another.
  double copies = 0;  // To shared memory, of the operand with the most.
  double starts = 1;  // How often the loop that copies ahead begins.
  double barriers = 0;
};

class Block {
 public:
  Block(const StageFacts& facts, const StageSchedule& schedule, double warps)
      : facts_(facts), schedule_(schedule), warps_(warps) {}

  BlockWork work() const {
    BlockWork work;
    const double steps = schedule_.count(Role::serial);
    const double terms =
        warps_ * steps * schedule_.count(Role::upcast) * schedule_.count(Role::unroll);
    work.instructions = terms * facts_.operations + 4 * warps_ * steps;
    if (product_) {
      work.matrices = terms;
      work.instructions =
          terms * (1 + kSumsOfMatrix * std::ssize(product_->scales)) + 4 * warps_ * steps;
    }
    for (int operand = 0; operand < std::ssize(facts_.operands); ++operand) {
      const auto staging = std::ranges::find(schedule_.stagings, operand, &Staging::operand);
      if (staging == schedule_.stagings.end() && is_scale(operand)) continue;
      if (staging == schedule_.stagings.end()) {
        add_direct(facts_.operands[operand], steps, work);
        work.waits = steps;
      } else {
        add_staged(*staging, steps, work);
      }
    }
    add_direct(facts_.output, 1, work);
    if (schedule_.count(Role::group) > 1) {
      work.instructions +=
          2 * warps_ * std::log2(schedule_.count(Role::group)) * schedule_.count(Role::upcast);
    }
    return work;
  }

 private:
  bool is_scale(int operand) const { return product_ && product_->factor_of(operand) == nullptr; }

  // The values that a thread, or with tensor cores a warp, uses in one step.
  double values(const Addressing& access) const {
    return iterations(schedule_.loops, [&](const Loop& loop) {
      return in_tile(loop.role) && access.moves_with(loop.dimension);
    });
  }

  // A warp fetches whole sectors, so it wastes most of each unless its lanes or its tile fill them.
  void add_direct(const Addressing& access, double steps, BlockWork& work) const {
    double distinct = 1;
    double run = access.bytes;
    double lanes = 1;
    for (auto loop = schedule_.loops.rbegin(); loop != schedule_.loops.rend(); ++loop) {
      if (!in_tile(loop->role) && !(in_block(loop->role) && lanes < warp_)) continue;
      auto extent = static_cast<double>(loop->extent);
      if (in_block(loop->role)) extent = std::min(extent, warp_ / lanes);
      if (in_block(loop->role)) lanes *= extent;
      if (!access.moves_with(loop->dimension)) continue;
      distinct *= extent;
      if (access.stride(loop->dimension) == 1 && loop->stride * access.bytes < kSectorBytes) {
        run *= extent;
      }
    }
    work.global_bytes +=
        warps_ * steps * distinct * access.bytes * std::max(1.0, kSectorBytes / run);
    const double lane_values = values(access) / (schedule_.uses_matrix_unit() ? warp_ : 1);
    work.instructions += warps_ * steps * lane_values * (1 + access.operations);
  }

  void add_staged(const Staging& staging, double steps, BlockWork& work) const {
    const Addressing& access = facts_.operands[staging.operand];
    const SharedTile tile = shared_tile_of(facts_.pipeline, facts_.stage, schedule_, staging);
    double copies = 1;
    for (int level = schedule_.parallel_loops(); level < staging.level; ++level) {
      copies *= static_cast<double>(schedule_.loops[level].extent);
    }
    const auto runs = static_cast<double>(tile.runs());
    const double row_bytes = 1.0 * (tile.sides.empty() ? 1 : tile.sides.back().span) * access.bytes;
    const double copied = copies * runs * tile.run * access.bytes;
    const double read = warps_ * steps * values(access) * access.bytes;
    work.global_bytes += copied * std::max(1.0, kSectorBytes / row_bytes);
    // Lanes that read the same address share its cost.
    work.shared_bytes += copied + read * (schedule_.uses_matrix_unit() ? 1 : warp_ / 2);
    // A transposed run is stored piecemeal, and a side with divisions or tests has dear addresses.
    double per_run = 3 + access.operations + (staging.along ? static_cast<double>(tile.run) : 0);
    for (const TileSide& side : tile.sides) {
      if (!access.is_even(side.dimension)) per_run += 8;
    }
    work.instructions += copies * runs / warp_ * per_run +
                         (schedule_.uses_matrix_unit() ? 0 : read / kWidestAccessBytes);
    // In a swizzled tile each step has an address of its own, where a padded one has an offset.
    if (staging.swizzled) work.instructions += 2 * warps_ * steps * schedule_.count(Role::unroll);
    work.copies = std::max(work.copies, copies);
    if (staging.buffers > 1)
      work.starts = copies / static_cast<double>(schedule_.loops[staging.level - 1].extent);
    work.waits = std::max(work.waits, copies / staging.buffers);
    work.barriers = std::max(work.barriers, copies * (staging.buffers > 1 ? 1 : 2));
  }

  const StageFacts& facts_;
  const StageSchedule& schedule_;
  double warps_;
  std::optional<MatrixProduct> product_ =
      matrix_product_of(facts_.pipeline, facts_.stage, schedule_);
  double warp_ = static_cast<double>(warp_of(facts_.limits));
};

}  // namespace

Estimate gpu_estimate(const StageFacts& facts, const StageSchedule& schedule) {
  const Target& target = facts.target;
  const DeviceLimits& limits = target.limits;
  const auto threads = static_cast<double>(thread_block_of(schedule.loops, target).threads);
  const auto warp = static_cast<double>(warp_of(limits));
  const double warps = std::ceil(threads / warp);
  const auto registers =
      static_cast<double>(registers_of(facts.pipeline, facts.stage, schedule, target));
  const auto shared =
      static_cast<double>(shared_bytes_of(facts.pipeline, facts.stage, schedule, target));
  const double grid = schedule.count(Role::grid);
  const double units = std::max(1, limits.compute_units);
  const double blocks = std::ceil(grid / units);  // Of the busiest unit.
  const double resident =
      std::max(1.0, std::floor(std::min({blocks, kResidentBlocks, kResidentThreads / (warps * warp),
                                         limits.block_registers / (registers * warps * warp),
                                         limits.shared_bytes / std::max(1.0, shared)})));
  const double partials = split_results(facts.pipeline, facts.stage, schedule);
  const double parts = std::max(1.0, partials / facts.extent({0, facts.stage.output_rank - 1}));

  const BlockWork work = Block(facts, schedule, warps).work();
  const double issue = blocks * std::max(work.instructions / kWarpInstructionsPerCycle,
                                         work.matrices / kMatricesPerCycle);
  const double global = blocks * work.global_bytes / kGlobalBytesPerCycle;
  const double local = blocks * work.shared_bytes / kSharedBytesPerCycle;
  const double waiting =
      std::ceil(blocks / resident) * (work.waits * kMemoryLatency + work.barriers * kBarrierCycles);
  const double idling = std::sqrt(std::max(1.0, kWarpsToStayBusy / (resident * warps)));
  // A second launch reads the parts of a split reduction, which the first one wrote.
  const double combining = kLaunchCycles + 4 * partials / kGlobalBytesPerCycle / units;
  // Nothing overlaps a block's first copy to shared memory, or the wait at a barrier.
  const double filling = work.copies > 0 ? 1 + work.starts / work.copies : 1;
  const double busy = std::max({issue, global, local}) + blocks * work.barriers * kBarrierCycles;
  const double cycles = std::max(busy * idling, waiting) * filling +
                        (issue + global + local + waiting) / 32 +
                        (facts.stage.placed ? 0 : kLaunchCycles) + (parts > 1 ? combining : 0);
  return {
      {doublings(issue, 1), doublings(global, 2), doublings(1 + local / issue, 1),
       doublings(waiting, 3), doublings(threads, 3), doublings(grid, 5),
       doublings(resident * warps, 2), doublings(blocks * limits.compute_units / grid, 1),
       doublings(registers, 1.5),
       static_cast<float>(2 * shared / std::max<double>(1, limits.shared_bytes)),
       doublings(padding_ratio(facts, schedule), 0.5), doublings(schedule.count(Role::upcast), 3),
       doublings(schedule.count(Role::unroll), 4), doublings(schedule.count(Role::group), 5),
       doublings(parts, 4), schedule.uses_matrix_unit() ? 1.0F : 0.0F,
       doublings(schedule.stagings.empty() ? 0.5 : schedule.stagings[0].buffers, 2)},
      cycles};
}

}  // namespace kerntune
