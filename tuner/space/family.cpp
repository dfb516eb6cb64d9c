#include "tuner/space/family.h"

#include <algorithm>

#include "tuner/schedule/thread_block.h"
#include "tuner/space/cpu/heuristic.h"
#include "tuner/space/cpu/plan.h"
#include "tuner/space/estimator.h"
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
                                  .reduction_knobs = {"vector", "upcast", "unroll", "group"}};
  static const ScheduleFamily gpu{.knobs = gpu_knobs,
                                  .schedule_of = gpu_schedule_of,
                                  .stage_plans = gpu_stage_plans,
                                  .estimate = gpu_estimate,
                                  .most_alternatives = 6,  // With tensor cores and without.
                                  .idles = idles_gpu,
                                  .fits_registers = fits_registers,
                                  .output_knobs = {"upcast", "local"},
                                  .reduction_knobs = {"unroll", "group", "split"}};
  return target.is_gpu() ? gpu : cpu;
}

}  // namespace kerntune
