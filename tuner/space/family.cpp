#include "tuner/space/family.h"

#include <algorithm>

#include "tuner/schedule/thread_block.h"
#include "tuner/space/cpu/heuristic.h"
#include "tuner/space/cpu/plan.h"
#include "tuner/space/estimator.h"
#include "tuner/space/gpu/chain.h"
#include "tuner/space/gpu/heuristic.h"
#include "tuner/space/gpu/plan.h"

namespace kerntune {
namespace {

bool idles_cpu(const StageSchedule& schedule, const StageSchedule& baseline, const Target&) {
  const auto drops = [&](Role role) {
    return schedule.count(role) == 1 && baseline.count(role) > 1;
  };
  return drops(Role::vector) || drops(Role::thread);
}

bool idles_gpu(const StageSchedule& schedule, const StageSchedule& baseline, const Target& target) {
  const int64_t usual = thread_block_of(baseline.loops, target).threads;
  return thread_block_of(schedule.loops, target).threads <
             std::min<int64_t>(target.limits.warp_threads, usual) ||
         schedule.count(Role::grid) <
             std::min<double>(target.limits.compute_units, baseline.count(Role::grid)) / 8;
}

TileGoals cpu_tile_goals(const Target& target) {
  const double threads = target.threads;
  return {.tasks = threads > 1 ? 4 * threads : 1,
          .fewest_tasks = threads,
          .small_bytes = static_cast<double>(target.limits.l1_bytes),
          .large_bytes = static_cast<double>(target.limits.l2_bytes) / 2,
          .most_bytes = 16.0 * static_cast<double>(target.limits.l2_bytes),
          .least_points = 4096,
          .shortest_row = 64,
          .smallest_block = 128,
          .launch_bytes = 16 << 10};
}

TileGoals gpu_tile_goals(const Target& target) {
  const double units = target.limits.compute_units;
  // The rest of shared memory is for packed operands.
  const double bytes =
      std::min<double>(static_cast<double>(target.limits.shared_bytes) * 0.45, 80 << 10);
  return {.tasks = 4 * units,
          .fewest_tasks = units / 2,
          .small_bytes = 16 << 10,
          .large_bytes = bytes,
          .most_bytes = bytes,
          .least_points = 1024,
          .shortest_row = 32,
          .smallest_block = 64,
          .launch_bytes = 512 << 10};
}

}  // namespace

const ScheduleFamily& family_of(const Target& target) {
  static const ScheduleFamily cpu{.knobs = cpu_knobs,
                                  .schedule_of = cpu_schedule_of,
                                  .stage_plans = cpu_stage_plans,
                                  .estimate = cpu_estimate,
                                  .most_alternatives = 4,
                                  .idles = idles_cpu,
                                  .limits_scratch = true,
                                  .output_knobs = {"vector", "upcast"},
                                  .reduction_knobs = {"vector", "upcast", "unroll", "group"},
                                  .tile_goals = cpu_tile_goals,
                                  .plan_together = add_prefetching};
  static const ScheduleFamily gpu{.knobs = gpu_knobs,
                                  .schedule_of = gpu_schedule_of,
                                  .stage_plans = gpu_stage_plans,
                                  .estimate = gpu_estimate,
                                  .most_alternatives = 7,  // With tensor cores and without.
                                  .idles = idles_gpu,
                                  .fits_registers = fits_registers,
                                  .output_knobs = {"upcast", "local"},
                                  .reduction_knobs = {"unroll", "group", "split"},
                                  .tile_goals = gpu_tile_goals,
                                  .plan_together = add_chain_plans};
  return target.is_gpu() ? gpu : cpu;
}

}  // namespace kerntune
