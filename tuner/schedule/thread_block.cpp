#include "tuner/schedule/thread_block.h"

#include <algorithm>
#include <numeric>

#include "tuner/base/interval.h"
#include "tuner/schedule/matrix_product.h"
#include "tuner/schedule/shared_tile.h"

namespace kerntune {
namespace {

// For counters and addresses.
constexpr int64_t kSpareRegisters = 24;
// For a run of narrow weights, while it is widened.
constexpr int64_t kConvertingRegisters = 40;
// For the scales of one unrolled step of matrix instructions, and their unscaled products.
constexpr int64_t kScalingRegisters = 24;

int64_t registers_for(DType type) { return std::max(1, bytes_of(type) / 4); }

// The values of an operand that one step of the reduction reads.
int64_t values_per_step(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                        NodeId operand) {
  return iterations<int64_t>(schedule.loops, [&](const Loop& loop) {
    return is_upcast(loop) && depends(pipeline, stage, operand, loop.dimension);
  });
}

// An address for each run, and what was fetched. Only lowering knows for certain which copies run
// in the background and so hold nothing; wide, plain ones nearly always do.
int64_t copy_registers(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                       const Staging& staging, const Target& target) {
  const SharedTile tile = shared_tile_of(pipeline, stage, schedule, staging);
  const int64_t runs = ceil_div(tile.runs(), thread_block_of(schedule.loops, target).threads);
  if (staging.buffers == 1) return 0;
  const bool is_load = pipeline.kernel.nodes[tile.node].op == Op::load;
  if (!is_load && schedule.uses_matrix_unit() && tile.run > 1)  // It waits as it was loaded.
    return runs * (kWidestAccessBytes / 4 + 2) + kConvertingRegisters;
  const bool is_async = has_async_copies(target) && !staging.along && tile.run > 1 && is_load;
  return is_async ? runs : runs * (tile.run * registers_for(tile.type) + 1);
}

}  // namespace

int64_t ThreadBlock::unshuffled_parts() const {
  int64_t parts = 1;
  for (const ThreadDigit& digit : digits)
    parts *= digit.is_group ? digit.extent / digit.shuffled : 1;
  return parts;
}

int64_t ThreadBlock::shared_slots() const {
  int64_t slots = 1;
  for (const ThreadDigit& digit : digits) slots *= digit.extent / digit.shuffled;
  return unshuffled_parts() == 1 ? 0 : slots;
}

ThreadBlock thread_block_of(const std::vector<Loop>& loops, const Target& target) {
  ThreadBlock block;
  if (std::ranges::count(loops, Role::matrix, &Loop::role) > 0) block.threads = kWarpThreads;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (!in_block(loop->role)) continue;
    block.digits.insert(block.digits.begin(),
                        {block.threads, loop->extent, loop->role == Role::group});
    block.threads *= loop->extent;
  }
  // A shuffle flips one bit of the lane, which must be a bit of that digit alone.
  if (!traits_of(target.kind).has_warp_shuffles || block.threads % kWarpThreads != 0) return block;
  for (ThreadDigit& digit : block.digits) {
    if (digit.is_group && kWarpThreads % digit.stride == 0) {
      digit.shuffled = std::gcd(digit.extent, kWarpThreads / digit.stride);
    }
  }
  return block;
}

int64_t tile_outputs(const Stage& stage, const StageSchedule& schedule) {
  return iterations<int64_t>(schedule.loops, [&](const Loop& loop) {
    return is_upcast(loop) && !is_reduced(stage, loop.dimension);
  });
}

int64_t shared_bytes_of(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                        const Target& target) {
  const int64_t parts =
      thread_block_of(schedule.loops, target).shared_slots() * tile_outputs(stage, schedule);
  int64_t bytes =
      round_up(parts * bytes_of(pipeline.kernel.nodes[stage.body].type), kWidestAccessBytes);
  for (const Staging& staging : schedule.stagings) {
    bytes += shared_tile_of(pipeline, stage, schedule, staging).bytes() * staging.buffers;
  }
  return bytes;
}

int64_t registers_of(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                     const Target& target) {
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  const int64_t per_value = schedule.uses_matrix_unit() ? 4 : registers_for(nodes[stage.body].type);
  int64_t needed = kSpareRegisters + per_value * static_cast<int64_t>(schedule.count(Role::upcast));
  for (NodeId operand : stage.operands) {
    if (stage.reduces()) needed += per_value * values_per_step(pipeline, stage, schedule, operand);
  }
  const std::optional<MatrixProduct> product = matrix_product_of(pipeline, stage, schedule);
  if (product && !product->scales.empty())
    needed += kScalingRegisters * static_cast<int64_t>(schedule.count(Role::unroll));
  for (const Staging& staging : schedule.stagings) {
    needed += copy_registers(pipeline, stage, schedule, staging, target);
  }
  return needed;
}

bool fits_registers(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                    const Target& target) {
  const int64_t needed = registers_of(pipeline, stage, schedule, target);
  const int64_t threads = round_up(thread_block_of(schedule.loops, target).threads, kWarpThreads);
  return needed <= target.limits.thread_registers &&
         needed * threads <= target.limits.block_registers;
}

}  // namespace kerntune
