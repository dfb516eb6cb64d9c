#pragma once

#include "tuner/lower/translate.h"

namespace kerntune {

// Each appends the launches of one stage to the nest.
void build_cpu_stage(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule);
void build_gpu_stage(const Lowering& lowering, const Stage& stage, const StageSchedule& schedule);

}  // namespace kerntune
