#include "tests/property/support/random_schedule.h"

#include <algorithm>
#include <array>

#include "tuner/base/interval.h"
#include "tuner/schedule/legality.h"
#include "tuner/space/heuristic.h"
#include "tuner/space/plan.h"

namespace kerntune {
namespace {

// Small tiles keep the compiler quick.
constexpr int64_t kMostCopies = 16;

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
  canonicalize(pipeline, stage, schedule);
  return schedule;
}

}  // namespace

Schedule random_schedule(const Pipeline& pipeline, const Target& target, Random& random) {
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::positional);
  Schedule schedule = schedule_of(pipeline, heuristic_plans(pipeline, target)[0], target);
  for (size_t index = 0; index < names.size(); ++index) {
    do {
      schedule.stages[index] =
          random_stage(pipeline, pipeline.stages[index], target.is_gpu(), random);
    } while (why_illegal(pipeline, names, schedule, target));
  }
  return schedule;
}

}  // namespace kerntune
