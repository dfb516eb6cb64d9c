#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "tuner/base/interval.h"
#include "tuner/schedule/group_schedule.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/shared_tile.h"
#include "tuner/schedule/thread_block.h"

namespace kerntune {
namespace {

using Fault = std::optional<std::string>;

// A buffered copy is straight-line code.
constexpr int64_t kMostBufferedElements = 256;

Fault check_launch(double threads, double blocks, const Target& target) {
  if (threads > target.limits.block_threads) {
    return fmt::format("a block has {:.0f} threads, and the device allows {}", threads,
                       target.limits.block_threads);
  }
  if (blocks <= static_cast<double>(target.limits.grid_blocks)) return std::nullopt;
  return fmt::format("the grid has {:.0f} blocks, and the device allows {}", blocks,
                     target.limits.grid_blocks);
}

Fault check_shared(int64_t bytes, const Target& target) {
  if (bytes <= target.limits.shared_bytes) return std::nullopt;
  return fmt::format("a block needs {} bytes of shared memory, and the device has {}", bytes,
                     target.limits.shared_bytes);
}

struct GpuChecker : CheckedStage {
  Fault check_roles() const {
    bool reducing = false;
    for (const Loop& loop : schedule.loops) {
      const bool reduced = is_reduced(stage, loop.dimension);
      if (loop.role == Role::local && reduced) {
        return name(loop.dimension) + " is a reduction axis: use group, not local";
      }
      if (loop.role == Role::group && !reduced) {
        return name(loop.dimension) + " is an output axis: use local, not group";
      }
      if (loop.role != Role::serial) continue;
      if (reducing && !reduced)
        return "a GPU's serial loops over outputs must enclose the reduction";
      reducing = reduced;
    }
    return std::nullopt;
  }

  Fault check_staging(const Staging& staging) const {
    const SharedTile tile = shared_tile_of(pipeline, stage, schedule, staging);
    if (staging.along && std::ranges::count(tile.sides, staging.along, &TileSide::dimension) == 0) {
      return "holds no digit of " + name(*staging.along);
    }
    if (staging.swizzled && !tile.can_swizzle())
      return "can be swizzled only if it has several rows, of 32, 64, 128 or so on bytes";
    for (const Staging& other : schedule.stagings) {
      if (other.level == staging.level ? other.buffers != staging.buffers
                                       : other.buffers > 1 && staging.buffers > 1) {
        return "must have as many buffers as the packs beside it, and only one loop can be "
               "buffered";
      }
    }
    if (staging.buffers == 1) return std::nullopt;
    if (staging.level == schedule.parallel_loops()) {
      return "needs a serial loop just before it to have several buffers";
    }
    const int64_t threads = thread_block_of(schedule.loops, target).threads;
    if (ceil_div(tile.runs(), threads) * tile.run > kMostBufferedElements) {
      return fmt::format("would have each thread fetch over {} elements ahead",
                         kMostBufferedElements);
    }
    return std::nullopt;
  }

  // One factor runs along `own` and the reduction, and ignores `other`.
  Fault check_factor(int operand, Dimension own, Dimension other, const MatrixUnit& unit,
                     bool must_be_packed) const {
    const NodeId factor = stage.operands[operand];
    if (!depends(pipeline, stage, factor, own) || depends(pipeline, stage, factor, other)) {
      return "one factor must vary with the matrix's rows alone, and one with its columns alone";
    }
    for (const Loop& loop : schedule.loops) {
      if (is_reduced(stage, loop.dimension) && !depends(pipeline, stage, factor, loop.dimension)) {
        return "both of a matrix's factors must vary with " + name(loop.dimension);
      }
    }
    const auto staging = std::ranges::find(schedule.stagings, operand, &Staging::operand);
    if (staging == schedule.stagings.end()) {
      if (!must_be_packed && !unit.needs_rows_along_depth()) return std::nullopt;
      return "both of a matrix's factors must be packed, except floats of the rows in a group";
    }
    const SharedTile tile = shared_tile_of(pipeline, stage, schedule, *staging);
    const Dimension along = staging->along.value_or(tile.sides.back().dimension);
    const Dimension depth = schedule.loops.back().dimension;
    if (along == depth || (along == own && !unit.needs_rows_along_depth())) return std::nullopt;
    return fmt::format("pack({}) must run along {}{} to feed a matrix", names.operands[operand],
                       unit.needs_rows_along_depth() ? "" : name(own) + " or ", name(depth));
  }

  Fault check_matrix() const {
    const std::optional<MatrixProduct> product = matrix_product_of(pipeline, stage, schedule);
    const MatrixUnit* unit = product ? product->unit_on(target) : nullptr;
    if (!product || unit == nullptr) {
      return "the role matrix needs tensor cores, but " +
             why_no_matrix_unit(pipeline, stage, target);
    }
    const std::span digits(std::ranges::find(schedule.loops, Role::matrix, &Loop::role),
                           schedule.loops.end());
    const auto is = [&](size_t index, int extent, bool reduced) {
      return digits[index].stride == 1 && digits[index].extent == extent &&
             is_reduced(stage, digits[index].dimension) == reduced;
    };
    if (digits.size() != 3 || !is(0, unit->m, false) || !is(1, unit->n, false) ||
        !is(2, unit->k, true)) {
      return fmt::format(
          "a matrix is three digits: i%{}:matrix j%{}:matrix k%{}:matrix, with k reduced", unit->m,
          unit->n, unit->k);
    }
    if (schedule.count(Role::group) > 1 ||
        schedule.count(Role::upcast) > static_cast<double>(tile_outputs(stage, schedule))) {
      return "around a matrix, a reduction can have no group or upcast";
    }
    const Dimension rows = digits[0].dimension;
    const Dimension columns = digits[1].dimension;
    if (!product->scales_last(pipeline, stage, digits[2].dimension, unit->k))
      return fmt::format("a scale must stay the same for the {} terms of a matrix", unit->k);
    for (const Staging& staging : schedule.stagings) {
      if (product->factor_of(staging.operand) == nullptr)
        return fmt::format("pack({}) is not of a matrix's factor", names.operands[staging.operand]);
    }
    const auto [a, b] = product->by_rows(pipeline, stage, rows).factors;
    if (Fault fault = check_factor(a.operand, rows, columns, *unit, !stage.placed)) return fault;
    return check_factor(b.operand, columns, rows, *unit, true);
  }

  Fault check() const {
    if (Fault fault = check_roles()) return fault;
    const double threads = schedule.count(Role::local) * schedule.count(Role::group) *
                           (schedule.uses_matrix_unit() ? kWarpThreads : 1);
    if (Fault fault = check_launch(threads, schedule.count(Role::grid), target)) return fault;
    for (const Staging& staging : schedule.stagings) {
      if (Fault fault = check_staging(staging)) {
        return fmt::format("pack({}) {}", names.operands[staging.operand], *fault);
      }
    }
    if (schedule.uses_matrix_unit()) {
      if (Fault fault = check_matrix()) return fault;
    }
    return check_shared(shared_bytes_of(pipeline, stage, schedule, target), target);
  }
};

}  // namespace

Fault why_illegal_on_gpu(const CheckedStage& stage) { return GpuChecker{stage}.check(); }

Fault why_illegal_on_gpu(const Schedule& schedule, const GroupSteps& steps, const Target& target) {
  const auto threads = static_cast<double>(threads_of(schedule, steps.group, target));
  const double blocks =
      static_cast<double>(steps.tile_count()) * static_cast<double>(steps.group.parts);
  if (Fault fault = check_launch(threads, blocks, target)) return fault;
  return check_shared(shared_bytes_of(schedule, steps, target), target);
}

}  // namespace kerntune
