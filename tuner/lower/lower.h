// Lowering turns a pipeline and its schedule into a LoopNest of launches, loops and masked
// accesses. The first nest is already correct, and each later pass only makes it faster. The passes
// are in passes.h.
#pragma once

#include <functional>
#include <string_view>

#include "tuner/lower/loop_nest.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

using PassObserver = std::function<void(std::string_view pass, const LoopNest& after)>;

// `schedule` must be canonical and legal.
LoopNest lower(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
               const PassObserver& observe = {});

}  // namespace kerntune
