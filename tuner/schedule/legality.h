#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/schedule/names.h"
#include "tuner/schedule/schedule.h"
#include "tuner/schedule/text.h"
#include "tuner/target/target.h"

namespace kerntune {

// Why a canonical schedule cannot run on the target, in the given names. Empty if it is legal.
std::optional<std::string> why_illegal(const Pipeline& original,
                                       const std::vector<StageNames>& names,
                                       const Schedule& schedule, const Target& target);

// What the checks of one stage look at.
struct CheckedStage {
  const Pipeline& pipeline;
  const Stage& stage;
  const StageNames& names;
  const StageSchedule& schedule;
  const Target& target;

  std::string name(Dimension dimension) const { return print_dimension(names, dimension); }
};

// The part of why_illegal() that is only for GPUs. The schedule has passed the rest.
std::optional<std::string> why_illegal_on_gpu(const CheckedStage& stage);
std::optional<std::string> why_illegal_on_gpu(const Schedule& schedule, const GroupSteps& steps,
                                              const Target& target);

}  // namespace kerntune
