#pragma once

#include "tuner/lower/loop_nest.h"
#include "tuner/render/program.h"
#include "tuner/target/target.h"

namespace kerntune {

// `nest` has been through all the passes.
Program render(LoopNest nest, const Target& target);

}  // namespace kerntune
