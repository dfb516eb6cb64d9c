#include "tests/property/schedule/random_schedule.h"

#include <algorithm>
#include <array>

#include "tuner/base/interval.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/plan.h"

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

StageSchedule random_stage(const Pipeline& pipeline, const Stage& stage, Random& random) {
  if (stage.inlinable && random.chance(0.6)) return {.inlined = true};
  StagePlan fusion = plain_plan(pipeline, stage);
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
    digits.push_back(random_digits(dimensions[i], extent_of(pipeline, stage, dimensions[i]),
                                   is_reduced(stage, dimensions[i]), chosen, copies, random));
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
  std::ranges::stable_sort(schedule.loops, {}, [](const Loop& loop) {
    return loop.role == Role::unroll ? Role::upcast : loop.role;
  });
  for (int operand = 0; operand < std::ssize(stage.operands); ++operand) {
    if (!random.chance(0.45)) continue;
    schedule.stagings.push_back(
        {static_cast<int>(random.between(0, schedule.outer_loops())), operand});
  }
  canonicalize(pipeline, stage, schedule);
  return schedule;
}

}  // namespace

Schedule random_schedule(const Pipeline& pipeline, Random& random) {
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::positional);
  Plan plain;
  for (const Stage& stage : pipeline.stages) plain.push_back(plain_plan(pipeline, stage));
  Schedule schedule = schedule_of(pipeline, plain, 1);
  for (size_t index = 0; index < names.size(); ++index) {
    do {
      schedule.stages[index] = random_stage(pipeline, pipeline.stages[index], random);
    } while (why_illegal(pipeline, names, schedule));
  }
  return schedule;
}

}  // namespace kerntune
