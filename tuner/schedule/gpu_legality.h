#pragma once

#include <optional>
#include <string>

#include "tuner/schedule/names.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// The part of why_illegal() that is only for GPUs. The schedule has passed the rest.
std::optional<std::string> why_illegal_on_gpu(const Pipeline& pipeline, const Stage& stage,
                                              const StageNames& names,
                                              const StageSchedule& schedule, const Target& target);

}  // namespace kerntune
