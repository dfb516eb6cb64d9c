// What follows for a group from the schedules of its stages. The schedule has been fused.
#pragma once

#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// The loops of any stage of the fused pipeline. Those of a helper follow by rule. On a GPU they
// give each thread the elements that it has in the stage that is served, so these can stay in
// registers.
StageSchedule loops_of(const Schedule& schedule, int stage, const Target& target);

// The threads of a GPU's block. A stage that has fewer leaves the rest idle.
int64_t threads_of(const Schedule& schedule, const Group& group, const Target& target);

// The most shared memory that a block needs. What ends up in registers counts too.
int64_t shared_bytes_of(const Schedule& schedule, const GroupSteps& steps, const Target& target);

}  // namespace kerntune
