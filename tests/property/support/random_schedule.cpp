#include "tests/property/support/random_schedule.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/base/interval.h"
#include "tuner/schedule/legality.h"
#include "tuner/space/gpu/chain.h"
#include "tuner/space/heuristic.h"
#include "tuner/space/plan.h"

namespace kerntune {
namespace {

// Small tiles keep the compiler quick.
constexpr int64_t kMostCopies = 16;
constexpr int kFusionAttempts = 30;

std::vector<Loop> random_digits(Dimension dimension, int64_t extent, bool reduced, bool vector,
                                int64_t& copies, Random& random) {
  std::vector<Loop> digits;
  int64_t stride = 1;
  const auto add = [&](int64_t count, Role role) {
    digits.insert(digits.begin(), {dimension, stride, count, role});
    stride *= count;
  };
  if (vector) add(random.pick(std::array{2, 4, 8, 8, 16, 16}), Role::vector);
  while (stride < extent && random.chance(0.6)) {
    const int64_t count = random.pick(std::array{2, 2, 3, 4, 5, 6, 8, 16});
    const bool tile_so_far = digits.empty() || in_tile(digits[0].role);
    if (copies * count <= kMostCopies && random.chance(tile_so_far ? 0.7 : 0.1)) {
      copies *= count;
      add(count, reduced && random.chance(0.6) ? Role::unroll : Role::upcast);
    } else {
      add(count, Role::serial);
    }
  }
  if (stride < extent)
    add(ceil_div(extent, stride), random.chance(0.25) ? Role::thread : Role::serial);
  return digits;
}

std::vector<Loop> random_gpu_digits(Dimension dimension, int64_t extent, bool reduced,
                                    int64_t& copies, Random& random) {
  std::vector<Loop> digits;
  int64_t stride = 1;
  const auto maybe = [&](double chance, int64_t count, Role role) {
    if (stride >= extent || !random.chance(chance)) return;
    if (in_tile(role) && copies * count > kMostCopies) return;
    copies *= in_tile(role) ? count : 1;
    digits.insert(digits.begin(), {dimension, stride, count, role});
    stride *= count;
  };
  const auto small = [&] { return random.pick(std::array{2, 2, 3, 4, 4, 4, 5, 8}); };
  for (double chance : {0.55, 0.25}) {
    maybe(chance, small(), reduced && random.chance(0.8) ? Role::unroll : Role::upcast);
    maybe(chance, random.pick(std::array{2, 3, 4, 6, 8, 8, 16, 32, 64}),
          reduced ? Role::group : Role::local);
    maybe(0.15, small(), Role::serial);
  }
  maybe(reduced ? 0.5 : 0.15, small(), Role::serial);
  maybe(0.15, small(), Role::grid);
  maybe(1, ceil_div(extent, stride),
        random.chance(reduced ? 0.25 : 0.8) ? Role::grid : Role::serial);
  return digits;
}

// Mostly all at one level, and often buffered.
void add_gpu_stagings(const Stage& stage, const std::vector<Dimension>& dimensions,
                      StageSchedule& schedule, Random& random) {
  const auto any_level = [&] {
    return static_cast<int>(random.between(schedule.parallel_loops(), schedule.outer_loops()));
  };
  const int level = random.chance(0.5) ? schedule.outer_loops() : any_level();
  const auto buffers =
      static_cast<int>(level > schedule.parallel_loops() ? random.between(1, 4) : 1);
  const double chance = random.pick(std::array{0.0, 0.6, 1.0, 1.0});
  for (int operand = 0; operand < std::ssize(stage.operands); ++operand) {
    if (!random.chance(chance)) continue;
    Staging staging{random.chance(0.85) ? level : any_level(), operand};
    if (staging.level == level) staging.buffers = buffers;
    if (!dimensions.empty() && random.chance(0.3)) staging.along = random.pick(dimensions);
    staging.swizzled = random.chance(0.15);
    schedule.stagings.push_back(staging);
  }
}

StageSchedule random_stage(const Pipeline& pipeline, const Stage& stage, bool gpu, Random& random) {
  if (stage.inlinable && random.chance(0.6)) return {.inlined = true};
  StagePlan fusion = neutral_plan(stage);
  for (AxisPlan& axis : fusion.axes) axis.fuse = random.chance(0.25) ? 1 : 0;
  const std::vector<Dimension> dimensions = dimensions_of(pipeline, stage, fusion);
  const int64_t vector = random.between(-1, std::ssize(dimensions));
  const int64_t last_output =
      std::ranges::count_if(dimensions,
                            [&](Dimension dimension) { return !is_reduced(stage, dimension); }) -
      1;

  std::vector<std::vector<Loop>> digits;
  int64_t copies = 1;
  for (int64_t i = 0; i < std::ssize(dimensions); ++i) {
    const bool chosen = i == (vector == std::ssize(dimensions) ? last_output : vector);
    const int64_t extent = extent_of(pipeline, stage, dimensions[i]);
    const bool reduced = is_reduced(stage, dimensions[i]);
    digits.push_back(gpu ? random_gpu_digits(dimensions[i], extent, reduced, copies, random)
                         : random_digits(dimensions[i], extent, reduced, chosen, copies, random));
  }
  // Interleave the dimensions, mostly with each one's digits in order of significance.
  StageSchedule schedule;
  while (!digits.empty()) {
    const auto from = digits.begin() + random.below(std::ssize(digits));
    schedule.loops.push_back(from->front());
    from->erase(from->begin());
    if (from->empty()) digits.erase(from);
  }
  for (Loop& loop : schedule.loops) {
    if (stage.placed && loop.role <= Role::grid) loop.role = Role::serial;
  }
  if (random.chance(0.15)) random.shuffle(schedule.loops);
  std::ranges::stable_sort(schedule.loops, {}, [&](const Loop& loop) {
    const Role role = loop.role == Role::unroll  ? Role::upcast
                      : loop.role == Role::group ? Role::local
                                                 : loop.role;
    return std::pair(role, gpu && role == Role::serial && is_reduced(stage, loop.dimension));
  });
  if (gpu) add_gpu_stagings(stage, dimensions, schedule, random);
  for (int operand = 0; !gpu && operand < std::ssize(stage.operands); ++operand) {
    if (!random.chance(0.45)) continue;
    schedule.stagings.push_back(
        {static_cast<int>(random.between(0, schedule.outer_loops())), operand});
  }
  schedule.streams = !gpu && can_stream(pipeline, stage) && random.chance(0.25);
  schedule.prefetches = !gpu && stage.placed && random.chance(0.25);
  canonicalize(pipeline, stage, schedule);
  return schedule;
}

Group random_group(const Pipeline& pipeline, std::vector<int> stages, Random& random) {
  Group group{std::move(stages), {}};
  const Stage& last = pipeline.stages[group.stages.back()];
  for (int axis = 0; axis < last.output_rank; ++axis) {
    const int64_t length = pipeline.length(last, axis);
    const bool is_cut = random.chance(axis + 1 < last.output_rank ? 0.8 : 0.3);
    group.tile.push_back(
        is_cut ? std::min<int64_t>(length, random.pick(std::array{1, 1, 2, 3, 4, 8, 16})) : length);
  }
  if (random.chance(0.65)) {
    group.block = random.pick(std::array{4, 5, 8, 16, 16, 32});
    if (random.chance(0.3)) group.parts = random.between(2, 3);
  }
  return group;
}

// It may be illegal.
Fusion random_fusion(const Pipeline& pipeline, Random& random) {
  Fusion fusion;
  std::vector<int> members;
  const double share = random.pick(std::array{0.6, 1.0, 1.0});
  for (int index = 0; index < std::ssize(pipeline.stages); ++index) {
    const Stage& stage = pipeline.stages[index];
    fusion.inlining.push_back(stage.inlinable && random.chance(0.4)    ? Inlining::into_readers
                              : !stage.reduces() && random.chance(0.3) ? Inlining::as_epilogue
                                                                       : Inlining::none);
    if (fusion.inlining.back() == Inlining::none && random.chance(share)) members.push_back(index);
    if (!members.empty() && random.chance(index + 1 == std::ssize(pipeline.stages) ? 0.9 : 0.05)) {
      fusion.groups.push_back(random_group(pipeline, std::exchange(members, {}), random));
    }
  }
  return fusion;
}

// Empty if the heuristic's plans do not fit the fusion.
std::optional<Schedule> start_from(const Pipeline& pipeline, const Fusion& fusion, Plan plan,
                                   const Target& target) {
  set_fusion(fusion, pipeline, plan);
  const Schedule fused = schedule_of(pipeline, plan, target);
  if (fused.fault) return std::nullopt;
  for (const Group& group : fused.groups) {
    for (const int index : group.stages) plan[index] = neutral_plan(pipeline.stages[index]);
    if (!target.is_gpu()) continue;
    StageOptions chain;
    add_chain_plans(fused.fused->pipeline, group, target, chain);
    for (const auto& [index, own] : chain) plan[index] = own.empty() ? plan[index] : own[0];
  }
  set_fusion(fusion, pipeline, plan);
  Schedule schedule = schedule_of(pipeline, plan, target);
  if (why_illegal(pipeline, stage_names(pipeline, Spelling::positional), schedule, target))
    return std::nullopt;
  return schedule;
}

}  // namespace

Schedule random_schedule(const Pipeline& pipeline, const Target& target, Random& random,
                         double fusing) {
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::positional);
  const Plan plain = heuristic_plans(pipeline, target, false)[0];
  std::optional<Schedule> fused;
  for (int attempt = random.chance(fusing) ? kFusionAttempts : 0; attempt > 0 && !fused;
       --attempt) {
    fused = start_from(pipeline, random_fusion(pipeline, random), plain, target);
  }
  Schedule schedule = fused.value_or(schedule_of(pipeline, plain, target));
  // Tensor cores, and the stages that feed them from registers, are too rare to be drawn.
  const bool has_chain =
      fused && std::ranges::any_of(schedule.stages, &StageSchedule::uses_matrix_unit);
  const double share = has_chain ? random.pick(std::array{0.0, 0.3}) : 1;
  for (size_t index = 0; index < names.size(); ++index) {
    if ((fused && schedule.stages[index].inlined) || !random.chance(share)) continue;
    const Pipeline& own = schedule.applied_to(pipeline);
    do {
      schedule.stages[index] = random_stage(own, own.stages[index], target.is_gpu(), random);
    } while ((fused && schedule.stages[index].inlined) ||
             why_illegal(pipeline, names, schedule, target));
  }
  return schedule;
}

}  // namespace kerntune
