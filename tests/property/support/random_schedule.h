#pragma once

#include "tuner/base/random.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// A canonical, legal schedule from all that the representation allows, which is far more than the
// knobs reach: any digits, in any order, with operands packed at any level. It has random
// groups and epilogues with the chance `fusing`.
Schedule random_schedule(const Pipeline& pipeline, const Target& target, Random& random,
                         double fusing = 0.4);

}  // namespace kerntune
