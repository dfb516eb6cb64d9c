#include "tuner/space/schedule_space.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "tuner/base/random.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/text.h"
#include "tuner/space/family.h"
#include "tuner/space/heuristic.h"

namespace kerntune {
namespace {

// A stage with this many iterations needs its vectors and threads.
constexpr int64_t kLargeStagePoints = 1 << 22;
constexpr int kRepairAttempts = 4000;
// Scratch may pass the size of the arguments by this much, which bounds a worker's memory.
constexpr double kSpareScratchBytes = 32 << 20;

void sort_and_merge(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

bool names_only_loops(const Pipeline& pipeline, const Target& target, KnobChoices choices) {
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::named);
  for (size_t index = 0; index < names.size(); ++index) {
    for (const KnobSpec& knob : family_of(target).knobs({pipeline, pipeline.stages[index], target}))
      choices.erase(knob.name(names[index]));
  }
  return choices.empty();
}

}  // namespace

ScheduleSpace::ScheduleSpace(const Pipeline& pipeline, const Target& target,
                             const KnobChoices& choices, std::string_view named_space)
    : pipeline_(pipeline), target_(target), names_(stage_names(pipeline, Spelling::positional)) {
  std::vector<Plan> plans = heuristic_plans(pipeline, target);
  heuristic_ = plans[0];
  baseline_ = scheduler_(heuristic_);
  unfused_ = scheduler_(*std::ranges::find_if(
      plans, [&](const Plan& plan) { return fusion_of(pipeline, plan).is_plain(); }));
  most_scratch_bytes_ = kSpareScratchBytes + scratch_bytes(pipeline, baseline_, target.threads);
  const auto arguments = pipeline.kernel.argument_count() - std::ssize(pipeline.views);
  for (TensorId id = 0; id < arguments; ++id) {
    most_scratch_bytes_ += pipeline.kernel.tensors[id].bytes();
  }
  // Values that were chosen for whole stages mean little within a tile.
  if (baseline_.fused && (!choices.empty() || !named_space.empty()) &&
      names_only_loops(pipeline, target, choices)) {
    plans = heuristic_plans(pipeline, target, false);
    most_scratch_bytes_ += scratch_bytes(pipeline, unfused_, target.threads);
  }
  start_ = plans[0];
  add_knobs(plans);
  if (named_space == kKoptSpace) {
    narrow_to_kopt();
  } else if (!named_space.empty()) {
    throw InputError(
        fmt::format("there is no built-in space '{}', only {}", named_space, kKoptSpace));
  }
  for (const auto& [name, values] : choices) narrow(name, values);
  keep_narrowed_axes_apart();
  space_.identify = [this](const Point& point) { return identify(point); };
  space_.estimate = [this](const Point& point) {
    if (!estimator_) estimator_.emplace(pipeline_, target_, unfused_, baseline_.fused != nullptr);
    return estimator_->estimate(scheduler_(plan_at(point)));
  };
  find_starts(plans);
}

void ScheduleSpace::add_knobs(const std::vector<Plan>& plans) {
  const std::vector<StageNames> named = stage_names(pipeline_, Spelling::named);
  for (int index = 0; index < std::ssize(named); ++index) {
    std::vector<KnobSpec> specs =
        family_of(target_).knobs({pipeline_, pipeline_.stages[index], target_});
    std::ranges::move(fusion_knobs(pipeline_, index, plans), std::back_inserter(specs));
    for (const KnobSpec& spec : specs) {
      slots_.push_back({spec, spec.name(named[index]), index});
      Knob knob{spec.name(names_[index]), spec.values};
      for (const Plan& plan : plans) knob.values.push_back(slots_.back().in(plan));
      sort_and_merge(knob.values);
      space_.knobs.push_back(std::move(knob));
    }
  }
}

void ScheduleSpace::narrow_to_kopt() {
  for (const Slot& slot : slots_) {
    std::vector<int64_t> values = kopt_values(pipeline_, pipeline_.stages[slot.stage], slot);
    if (!values.empty()) narrow(slot.named, std::move(values));
  }
}

void ScheduleSpace::narrow(const std::string& name, std::vector<int64_t> values) {
  const auto slot = std::ranges::find(slots_, name, &Slot::named);
  if (slot == slots_.end()) {
    throw InputError(fmt::format("kernel {} has no knob '{}' on a {}; its knobs are: {}",
                                 pipeline_.kernel.name, name, name_of(target_.kind),
                                 fmt::join(mapped(slots_, &Slot::named), ", ")));
  }
  const auto field = slot->axis_field;
  const Interval allowed = slot->allowed;
  if (values.empty()) throw InputError(fmt::format("knob '{}' has no values", name));
  for (int64_t value : values) {
    if (!Interval::point(value).within(allowed)) {
      throw InputError(fmt::format("knob '{}' takes values from {} to {}, not {}", name,
                                   allowed.low, allowed.high, value));
    }
    if (field == &AxisPlan::vector && !is_power_of_two(value)) {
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
    if (fuse.axis_field != &AxisPlan::fuse || fuse.narrowed) continue;
    const int next = next_long_axis(pipeline_, pipeline_.stages[fuse.stage], fuse.position);
    const auto is_chosen = [&](const Slot& slot) {
      return slot.narrowed && slot.stage == fuse.stage && slot.axis_field != nullptr &&
             slot.axis_field != &AxisPlan::fuse &&
             (slot.position == fuse.position || slot.position == next);
    };
    // Unless the caller asked for fusing, too.
    const auto fuses = [&](const Slot& slot) {
      return slot.narrowed && slot.stage == fuse.stage && slot.axis_field == &AxisPlan::fuse;
    };
    if (std::ranges::any_of(slots_, is_chosen) && std::ranges::none_of(slots_, fuses)) {
      space_.knobs[i].values = {0};
    }
  }
}

void ScheduleSpace::find_starts(const std::vector<Plan>& plans) {
  const std::vector<Point> wanted =
      mapped(plans, [&](const Plan& plan) { return nearest_point(space_, values_of(plan)); });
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
      point[i] = slots_[i].narrowed && random.chance(0.5)
                     ? random.below(std::ssize(values))
                     : closest_value(space_.knobs[i], slots_[i].neutral);
    }
    if (identify(point)) space_.starts.push_back(point);
  }
  if (!space_.starts.empty()) return;
  const Schedule schedule = scheduler_(plan_at(wanted[0]));
  throw InputError(
      fmt::format("the space holds no legal schedule for kernel {}: {}", pipeline_.kernel.name,
                  why_illegal(pipeline_, stage_names(pipeline_, Spelling::named), schedule, target_)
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

Plan ScheduleSpace::plan_at(const Point& point) const {
  Plan plan = start_;
  for (size_t i = 0; i < point.size(); ++i) slots_[i].in(plan) = space_.knobs[i].values[point[i]];
  return plan;
}

// Legal schedules that never win. A caller who narrowed the knobs concerned gets them anyway,
// unless they overflow a GPU's registers.
bool ScheduleSpace::is_hopeless(size_t index, const Schedule& whole) const {
  const bool is_chosen = std::ranges::count(narrowed_fields_, &AxisPlan::upcast) > 0;
  const Pipeline& pipeline = whole.applied_to(pipeline_);
  const Stage& stage = pipeline.stages[index];
  if (!stage.unrolled.empty()) return false;
  const StageSchedule& schedule = whole.stages[index];
  const StageSchedule& baseline = (stage.placed ? baseline_ : unfused_).stages[index];
  if (schedule.inlined || schedule == baseline) return false;
  const ScheduleFamily& family = family_of(target_);
  if (family.fits_registers != nullptr
          ? !family.fits_registers(pipeline, stage, schedule, target_)
          : !is_chosen && schedule.count(Role::upcast) > target_.limits.vector_registers) {
    return true;
  }
  const bool is_comparable = !stage.placed || baseline_.applied_to(pipeline_).stages[index].placed;
  return narrowed_fields_.empty() && is_comparable &&
         pipeline.kernel.points(stage.axes) >= kLargeStagePoints &&
         family.idles(schedule, baseline, target_);
}

bool ScheduleSpace::is_wasteful(const Schedule& schedule) const {
  if (!family_of(target_).limits_scratch || !narrowed_fields_.empty()) return false;
  return scratch_bytes(pipeline_, schedule, target_.threads) > most_scratch_bytes_;
}

std::optional<std::string> ScheduleSpace::identify(const Point& point) const {
  const Schedule schedule = scheduler_(plan_at(point));
  if (why_illegal(pipeline_, names_, schedule, target_) || is_wasteful(schedule))
    return std::nullopt;
  for (size_t index = 0; index < schedule.stages.size(); ++index) {
    if (is_hopeless(index, schedule)) return std::nullopt;
  }
  return print_schedule(pipeline_, names_, schedule);
}

std::string named_knob(const std::vector<StageNames>& positional,
                       const std::vector<StageNames>& named, const std::string& knob) {
  for (size_t stage = 0; stage < positional.size(); ++stage) {
    if (!knob.starts_with(positional[stage].knob_prefix)) continue;
    const std::string rest = knob.substr(positional[stage].knob_prefix.size());
    const size_t dot = rest.find('.');
    if (dot == std::string::npos) return named[stage].knob_prefix + rest + named[stage].knob_suffix;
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

KnobValues knobs_shown_by(const Pipeline& pipeline, const Schedule& schedule,
                          const Target& target) {
  const std::vector<StageNames> all_names = stage_names(pipeline, Spelling::positional);
  const ScheduleFamily& family = family_of(target);
  KnobValues values;
  for (size_t index = 0; index < all_names.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    const StageNames& names = all_names[index];
    const auto knob = [&](std::string_view kind, int axis) -> int64_t& {
      const std::string name = fmt::format("{}{}.{}", names.knob_prefix, kind, names.axes[axis]);
      return values.try_emplace(name, 1).first->second;
    };
    if (stage.inlinable)
      values[names.knob_prefix + "inline"] =
          schedule.fusion().inlining[index] == Inlining::into_readers ? 1 : 0;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      const auto& kinds = axis < stage.output_rank ? family.output_knobs : family.reduction_knobs;
      for (std::string_view kind : kinds) knob(kind, axis) = 1;
    }
    for (const Loop& loop : schedule.stages[index].loops) {
      if (loop.role == Role::matrix) {
        values[names.knob_prefix + "matrix"] = 1;
      } else if (in_tile(loop.role) || in_block(loop.role)) {
        knob(name_of(loop.role), loop.dimension.last) *= loop.extent;
      } else if (is_parallel(loop.role) && is_reduced(stage, loop.dimension)) {
        knob(family.reduction_knobs.back(), loop.dimension.last) *= loop.extent;
      }
    }
  }
  return values;
}

}  // namespace kerntune
