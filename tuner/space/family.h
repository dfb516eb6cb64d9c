#pragma once

#include <string_view>
#include <vector>

#include "tuner/search/space.h"
#include "tuner/space/knob_table.h"

namespace kerntune {

// What the heuristic aims for when it sizes a group's tile.
struct TileGoals {
  double tasks;         // Enough tiles to keep the device busy.
  double fewest_tasks;  // With fewer, a large group is worse than its stages.
  double small_bytes;   // Of what a tile keeps at hand: shrink to this while that is free,
  double large_bytes;   // to this while that pays,
  double most_bytes;    // and its own buffers to this at any price.
  double least_points;  // Of a tile's largest stage.
  int64_t shortest_row;
  int64_t smallest_block;
  double launch_bytes;  // The traffic that takes as long as a launch.
};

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
  TileGoals (*tile_goals)(const Target&);
  // Improves the options of a group's stages, which were planned one by one.
  void (*plan_together)(const Pipeline& fused, const Group&, const Target&, StageOptions&);
};

const ScheduleFamily& family_of(const Target& target);

}  // namespace kerntune
