#pragma once

#include <string>

#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// A line for each stage that reduces: the instruction that it uses, or why it has none.
std::string explain_tensor_cores(const Pipeline& original, const Schedule& schedule,
                                 const Target& target);

}  // namespace kerntune
