#include "tuner/schedule/schedule_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "tuner/base/error.h"
#include "tuner/base/random.h"
#include "tuner/schedule/access.h"
#include "tuner/schedule/heuristic.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/text.h"

namespace kerntune {
namespace {

// A stage with this many iterations needs its vectors and threads.
constexpr int64_t kLargeStagePoints = 1 << 22;
constexpr int kRepairAttempts = 4000;
constexpr int64_t kLargestValue = int64_t{1} << 50;

std::vector<int64_t> from_to(int64_t first, int64_t last) {
  std::vector<int64_t> values(last - first + 1);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Those up to `extent`, and the first that reaches it.
std::vector<int64_t> up_to(int64_t extent, std::vector<int64_t> values) {
  const auto enough = std::ranges::lower_bound(values, extent);
  if (enough != values.end()) values.erase(enough + 1, values.end());
  return values;
}

void sort_and_merge(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

int closest(const std::vector<int64_t>& values, int64_t wanted) {
  return static_cast<int>(
      std::ranges::min_element(values, {}, [&](int64_t v) { return std::abs(v - wanted); }) -
      values.begin());
}

// The axis that `fuse` would join this one to.
int next_long_axis(const Pipeline& pipeline, const Stage& stage, int axis) {
  int next = axis + 1;
  while (next + 1 < stage.rank() && pipeline.extent(stage, next) == 1) ++next;
  return next;
}

// An operand that ignores one of two axes loses that reuse when they become one.
bool fusing_keeps_reuse(const Pipeline& pipeline, const Stage& stage, int axis) {
  const int next = next_long_axis(pipeline, stage, axis);
  return pipeline.extent(stage, axis) > 1 &&
         std::ranges::all_of(stage.operands, [&](NodeId operand) {
           return pipeline.depends(operand, stage.axes[axis]) ==
                  pipeline.depends(operand, stage.axes[next]);
         });
}

int64_t accumulators(const StageSchedule& schedule) {
  int64_t count = 1;
  for (const Loop& loop : schedule.loops) count *= loop.role == Role::upcast ? loop.extent : 1;
  return count;
}

}  // namespace

ScheduleSpace::ScheduleSpace(const Pipeline& pipeline, const Target& target,
                             const KnobChoices& choices)
    : pipeline_(pipeline), target_(target), names_(stage_names(pipeline, Spelling::positional)) {
  const std::vector<Plan> plans = heuristic_plans(pipeline, target);
  heuristic_ = plans[0];
  baseline_ = schedule_of(pipeline, heuristic_, target.threads);
  const std::vector<StageNames> named = stage_names(pipeline, Spelling::named);
  for (int index = 0; index < std::ssize(named); ++index) add_knobs(index, named[index]);
  for (size_t i = 0; i < slots_.size(); ++i) {
    for (const Plan& plan : plans) space_.knobs[i].values.push_back(slots_[i].in(plan));
    sort_and_merge(space_.knobs[i].values);
  }
  for (const auto& [name, values] : choices) narrow(name, values);
  keep_narrowed_axes_apart();
  space_.identify = [this](const Point& point) { return identify(point); };
  find_starts(plans);
}

void ScheduleSpace::add_knobs(int index, const StageNames& named) {
  const Stage& stage = pipeline_.stages[index];
  const StageNames& names = names_[index];
  const Plan plain(index + 1, plain_plan(pipeline_, stage));
  const auto add = [&](const std::string& kind, int64_t AxisPlan::*field, int position,
                       std::vector<int64_t> values) {
    const auto name = [&](const StageNames& spelling) {
      if (position < 0) return spelling.knob_prefix + kind;
      return fmt::format("{}{}.{}", spelling.knob_prefix, kind,
                         (field != nullptr ? spelling.axes : spelling.operands)[position]);
    };
    slots_.push_back({name(named), index, field, position});
    slots_.back().neutral = slots_.back().in(plain);
    space_.knobs.push_back({name(names), std::move(values)});
  };

  if (stage.inlinable) add("inline", nullptr, -1, {0, 1});
  const int64_t lanes = native_lanes(pipeline_, stage, target_.limits.vector_bytes);
  const int64_t threads = target_.threads;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const bool reduced = axis >= stage.output_rank;
    const int first = reduced ? stage.output_rank : 0;
    const int last = (reduced ? stage.rank() : stage.output_rank) - 1;
    const int64_t extent = pipeline_.extent(stage, axis);
    // The last axis of a fused run speaks for all of it.
    const int64_t reach = extent == 1 ? 1 : extent_of(pipeline_, stage, {first, axis});
    const std::vector<int64_t> ranks = from_to(0, extent == 1 ? 0 : std::min(2, last - first));

    if (axis < last)
      add("fuse", &AxisPlan::fuse, axis,
          from_to(0, fusing_keeps_reuse(pipeline_, stage, axis) ? 1 : 0));
    add("vector", &AxisPlan::vector, axis,
        up_to(reach, {1, std::max<int64_t>(1, lanes / 2), lanes}));
    add("upcast", &AxisPlan::upcast, axis,
        reduced ? up_to(reach, {1, 2, 4, 8})
                : up_to(reach, {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16}));
    if (reduced) {
      std::vector<int64_t> unrolls = up_to(reach, {1, 2, 4, 8});
      if (extent < 8) unrolls.push_back(extent);
      add("unroll", &AxisPlan::unroll, axis, unrolls);
      add("group", &AxisPlan::group, axis, up_to(extent, {1, threads}));
    } else {
      add("thread", &AxisPlan::thread, axis, up_to(std::min(extent, threads) - 1, {0, 1}));
    }
    std::vector<int64_t> blocks = block_sizes(reach);
    blocks.push_back(extent);
    add("block", &AxisPlan::block, axis, blocks);
    add("order", &AxisPlan::order, axis, ranks);
    add("inner", &AxisPlan::inner, axis, ranks);
  }
  for (int operand = 0; operand < std::ssize(stage.operands); ++operand) {
    add("pack", nullptr, operand, from_to(kPackNever, kPackWhole));
  }
}

void ScheduleSpace::narrow(const std::string& name, std::vector<int64_t> values) {
  const auto slot = std::ranges::find(slots_, name, &Slot::named);
  if (slot == slots_.end()) {
    std::vector<std::string_view> known;
    known.reserve(slots_.size());
    for (const Slot& other : slots_) known.push_back(other.named);
    throw InputError(fmt::format("kernel {} has no knob '{}' on a {}; its knobs are: {}",
                                 pipeline_.kernel.name, name, name_of(target_.kind),
                                 fmt::join(known, ", ")));
  }
  const auto field = slot->field;
  Interval allowed{1, kLargestValue};
  if (field == &AxisPlan::order || field == &AxisPlan::inner) allowed.low = 0;
  if (field == &AxisPlan::fuse || field == &AxisPlan::thread || slot->position < 0)
    allowed = {0, 1};
  if (field == nullptr && slot->position >= 0) allowed = {kPackNever, kPackWhole};
  if (field == &AxisPlan::vector) allowed.high = kMostLanes;
  if (values.empty()) throw InputError(fmt::format("knob '{}' has no values", name));
  for (int64_t value : values) {
    if (!Interval::point(value).within(allowed)) {
      throw InputError(fmt::format("knob '{}' takes values from {} to {}, not {}", name,
                                   allowed.low, allowed.high, value));
    }
    if (field == &AxisPlan::vector && !std::has_single_bit(static_cast<uint64_t>(value))) {
      throw InputError(fmt::format("knob '{}' takes powers of two, not {}", name, value));
    }
  }
  sort_and_merge(values);
  space_.knobs[slot - slots_.begin()].values = std::move(values);
  slot->narrowed = true;
  narrowed_fields_.push_back(field);
}

// Sizes multiply over a fused run, and a caller who asks for a tile of 4 on an axis means 4.
void ScheduleSpace::keep_narrowed_axes_apart() {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& fuse = slots_[i];
    if (fuse.field != &AxisPlan::fuse || fuse.narrowed) continue;
    const int next = next_long_axis(pipeline_, pipeline_.stages[fuse.stage], fuse.position);
    const auto is_chosen = [&](const Slot& slot) {
      return slot.narrowed && slot.stage == fuse.stage && slot.field != nullptr &&
             slot.field != &AxisPlan::fuse &&
             (slot.position == fuse.position || slot.position == next);
    };
    // Unless the caller asked for fusing, too.
    const auto fuses = [&](const Slot& slot) {
      return slot.narrowed && slot.stage == fuse.stage && slot.field == &AxisPlan::fuse;
    };
    if (std::ranges::any_of(slots_, is_chosen) && std::ranges::none_of(slots_, fuses)) {
      space_.knobs[i].values = {0};
    }
  }
}

void ScheduleSpace::find_starts(const std::vector<Plan>& plans) {
  std::vector<Point> wanted;
  wanted.reserve(plans.size());
  for (const Plan& plan : plans) {
    wanted.push_back(nearest(values_of(plan)));
  }
  for (const Point& point : wanted) {
    if (identify(point)) space_.starts.push_back(point);
  }
  // The caller's values clash with the heuristic's, so give up more and more of the latter.
  Random random(0);
  for (int attempt = 0; space_.starts.empty() && attempt < kRepairAttempts; ++attempt) {
    Point point = wanted[0];
    for (size_t i = 0; i < point.size(); ++i) {
      if (!random.chance(0.05 + 2.0 * attempt / kRepairAttempts)) continue;
      const std::vector<int64_t>& values = space_.knobs[i].values;
      point[i] = slots_[i].narrowed && random.chance(0.5) ? random.below(std::ssize(values))
                                                          : closest(values, slots_[i].neutral);
    }
    if (identify(point)) space_.starts.push_back(point);
  }
  if (!space_.starts.empty()) return;
  const Schedule schedule = schedule_of(pipeline_, plan_at(wanted[0]), target_.threads);
  throw InputError(
      fmt::format("the space holds no legal schedule for kernel {}: {}", pipeline_.kernel.name,
                  why_illegal(pipeline_, stage_names(pipeline_, Spelling::named), schedule)
                      .value_or("its tiles need more registers than the device has")));
}

std::vector<Knob> ScheduleSpace::named_knobs() const {
  std::vector<Knob> knobs = space_.knobs;
  for (size_t i = 0; i < knobs.size(); ++i) knobs[i].name = slots_[i].named;
  return knobs;
}

KnobValues ScheduleSpace::values_of(const Plan& plan) const {
  KnobValues values;
  for (size_t i = 0; i < slots_.size(); ++i) values[space_.knobs[i].name] = slots_[i].in(plan);
  return values;
}

Point ScheduleSpace::nearest(const KnobValues& values) const {
  Point point = space_.starts.empty() ? Point(slots_.size()) : space_.starts[0];
  for (size_t i = 0; i < point.size(); ++i) {
    const auto given = values.find(space_.knobs[i].name);
    if (given != values.end()) point[i] = closest(space_.knobs[i].values, given->second);
  }
  return point;
}

Plan ScheduleSpace::plan_at(const Point& point) const {
  Plan plan = heuristic_;
  for (size_t i = 0; i < point.size(); ++i) slots_[i].in(plan) = space_.knobs[i].values[point[i]];
  return plan;
}

// Legal schedules that never win. A caller who narrowed the knobs concerned gets them anyway.
bool ScheduleSpace::is_hopeless(size_t index, const StageSchedule& schedule) const {
  const auto chosen = [&](int64_t AxisPlan::*field) {
    return std::ranges::count(narrowed_fields_, field) > 0;
  };
  if (!chosen(&AxisPlan::upcast) && accumulators(schedule) > target_.limits.vector_registers) {
    return true;
  }
  const Stage& stage = pipeline_.stages[index];
  if (schedule.inlined || !narrowed_fields_.empty() ||
      extent_of(pipeline_, stage, {0, stage.rank() - 1}) < kLargeStagePoints) {
    return false;
  }
  const auto drops = [&](Role role) {
    return std::ranges::count(schedule.loops, role, &Loop::role) == 0 &&
           std::ranges::count(baseline_.stages[index].loops, role, &Loop::role) > 0;
  };
  return drops(Role::vector) || drops(Role::thread);
}

std::optional<std::string> ScheduleSpace::identify(const Point& point) const {
  const Schedule schedule = schedule_of(pipeline_, plan_at(point), target_.threads);
  if (why_illegal(pipeline_, names_, schedule)) return std::nullopt;
  for (size_t index = 0; index < schedule.stages.size(); ++index) {
    if (is_hopeless(index, schedule.stages[index])) return std::nullopt;
  }
  return print_schedule(pipeline_, names_, schedule);
}

std::string named_knob(const std::vector<StageNames>& positional,
                       const std::vector<StageNames>& named, const std::string& knob) {
  for (size_t stage = 0; stage < positional.size(); ++stage) {
    if (!knob.starts_with(positional[stage].knob_prefix)) continue;
    const std::string rest = knob.substr(positional[stage].knob_prefix.size());
    const size_t dot = rest.find('.');
    if (dot == std::string::npos) return named[stage].knob_prefix + rest;
    for (auto list : {&StageNames::axes, &StageNames::operands}) {
      const std::vector<std::string>& parts = positional[stage].*list;
      const auto part = std::ranges::find(parts, rest.substr(dot + 1));
      if (part == parts.end()) continue;
      return named[stage].knob_prefix + rest.substr(0, dot + 1) +
             (named[stage].*list)[part - parts.begin()];
    }
  }
  return knob;
}

KnobValues knobs_shown_by(const Pipeline& pipeline, const Schedule& schedule) {
  const std::vector<StageNames> all_names = stage_names(pipeline, Spelling::positional);
  KnobValues values;
  for (size_t index = 0; index < all_names.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    const StageNames& names = all_names[index];
    const auto knob = [&](std::string_view kind, int axis) -> int64_t& {
      const std::string name = fmt::format("{}{}.{}", names.knob_prefix, kind, names.axes[axis]);
      return values.try_emplace(name, 1).first->second;
    };
    if (stage.inlinable)
      values[names.knob_prefix + "inline"] = schedule.stages[index].inlined ? 1 : 0;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      knob("vector", axis) = knob("upcast", axis) = 1;
      if (axis >= stage.output_rank) knob("unroll", axis) = knob("group", axis) = 1;
    }
    for (const Loop& loop : schedule.stages[index].loops) {
      if (in_tile(loop.role)) {
        knob(name_of(loop.role), loop.dimension.last) *= loop.extent;
      } else if (loop.role == Role::thread && is_reduced(stage, loop.dimension)) {
        knob("group", loop.dimension.last) = loop.extent;
      }
    }
  }
  return values;
}

}  // namespace kerntune
