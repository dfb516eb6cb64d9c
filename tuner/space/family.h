#pragma once

#include <string_view>
#include <vector>

#include "tuner/search/space.h"
#include "tuner/space/knob_table.h"

namespace kerntune {

// All that a space does differently for CPUs and for GPUs. Every GPU vendor shares one family.
struct ScheduleFamily {
  std::vector<KnobSpec> (*knobs)(const StageFacts&);
  StageSchedule (*schedule_of)(const Pipeline&, const Stage&, const StagePlan&, const Target&);
  std::vector<StagePlan> (*stage_plans)(const StageFacts&);
  Estimate (*estimate)(const StageFacts&, const StageSchedule&);
  size_t most_alternatives;  // Of a stage's plans beyond the best, those that a search starts from.
  // Whether a large stage leaves much of the device idle that the baseline uses.
  bool (*idles)(const StageSchedule& schedule, const StageSchedule& baseline, const Target&);
  // Null where a spill is only slow.
  bool (*fits_registers)(const Pipeline&, const Stage&, const StageSchedule&,
                         const Target&) = nullptr;
  bool limits_scratch = false;  // To a multiple of the baseline's.
  // The knobs that a schedule shows. The last of a reduction's splits it over launches.
  std::vector<std::string_view> output_knobs;
  std::vector<std::string_view> reduction_knobs;
};

const ScheduleFamily& family_of(const Target& target);

}  // namespace kerntune
