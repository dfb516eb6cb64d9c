#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/schedule/names.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// Why a canonical schedule cannot run on the target, in the given names. Empty if it is legal.
std::optional<std::string> why_illegal(const Pipeline& pipeline,
                                       const std::vector<StageNames>& names,
                                       const Schedule& schedule, const Target& target);

// The part of why_illegal() that is only for GPUs. The schedule has passed the rest.
std::optional<std::string> why_illegal_on_gpu(const Pipeline& pipeline, const Stage& stage,
                                              const StageNames& names,
                                              const StageSchedule& schedule, const Target& target);

}  // namespace kerntune
