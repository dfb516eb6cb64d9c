// A ScheduleSpace offers the schedules of one pipeline on one target to a search, as knobs with a
// few values each. Knob values make a Plan, and a plan makes a Schedule. Heuristics list the plans
// to start from, and an estimator ranks schedules before any is measured.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/schedule/names.h"
#include "tuner/search/space.h"
#include "tuner/space/estimator.h"
#include "tuner/space/knob_table.h"
#include "tuner/space/plan.h"
#include "tuner/target/target.h"

namespace kerntune {

inline constexpr std::string_view kKoptSpace = "kopt";

// The schedules of one kernel on one target, as knobs. `pipeline` must outlive it.
class ScheduleSpace {
 public:
  // `choices` has named knobs, and narrows the default space or `named_space`. Throws InputError
  // for an unknown space or knob, a value outside its meaning, or no legal schedule.
  ScheduleSpace(const Pipeline& pipeline, const Target& target, const KnobChoices& choices,
                std::string_view named_space = {});
  ScheduleSpace(const ScheduleSpace&) = delete;
  ScheduleSpace& operator=(const ScheduleSpace&) = delete;

  // Knobs are positional, and a point's identity is its schedule's positional text.
  const Space& space() const { return space_; }
  std::vector<Knob> named_knobs() const;
  const Plan& heuristic() const { return heuristic_; }
  const Schedule& baseline() const { return baseline_; }

  KnobValues values_of(const Plan& plan) const;
  KnobValues values_at(const Point& point) const { return values_of(plan_at(point)); }

 private:
  struct Slot : KnobSpec {
    std::string named;
    int stage;
    bool narrowed = false;

    template <typename AnyPlan>
    auto& in(AnyPlan& plan) const {
      return KnobSpec::in(plan[stage]);
    }
  };

  void add_knobs(const std::vector<Plan>& plans);
  void narrow_to_kopt();
  void narrow(const std::string& name, std::vector<int64_t> values);
  void keep_narrowed_axes_apart();
  void find_starts(const std::vector<Plan>& plans);
  Plan plan_at(const Point& point) const;
  bool is_hopeless(size_t index, const Schedule& whole) const;
  bool is_wasteful(const Schedule& schedule) const;
  std::optional<std::string> identify(const Point& point) const;

  const Pipeline& pipeline_;
  Target target_;
  Scheduler scheduler_{pipeline_, target_};
  std::vector<StageNames> names_;
  Plan heuristic_;
  Plan start_;  // Has the values of the fields that are no knobs.
  Schedule baseline_;
  Schedule unfused_;  // The heuristic's best with no group or epilogue.
  double most_scratch_bytes_ = 0;
  std::vector<Slot> slots_;  // One for each knob.
  std::vector<int64_t AxisPlan::*> narrowed_fields_;
  std::optional<Estimator> estimator_;  // Made when first needed.
  Space space_;
};

// A positional knob name such as "s0.upcast.a1" in the kernel's own names, or unchanged if it is
// not one of this pipeline's.
std::string named_knob(const std::vector<StageNames>& positional,
                       const std::vector<StageNames>& named, const std::string& knob);

// The positional knob values that can be read off a schedule that came from no space.
KnobValues knobs_shown_by(const Pipeline& pipeline, const Schedule& schedule, const Target& target);

}  // namespace kerntune
