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
