// Rendering writes a LoopNest out as a Program: source in C, CUDA or OpenCL, with what is needed to
// launch it. It makes no choice of schedule. What differs between the languages is in the table of
// dialect.h.
#pragma once

#include <utility>

#include "tuner/lower/loop_nest.h"
#include "tuner/render/program.h"
#include "tuner/target/target.h"

namespace kerntune {

// `nest` has been through all the passes.
Program render_for_cpu(LoopNest nest, const Target& target);
Program render_for_gpu(LoopNest nest, DeviceKind kind);

inline Program render(LoopNest nest, const Target& target) {
  return target.is_gpu() ? render_for_gpu(std::move(nest), target.kind)
                         : render_for_cpu(std::move(nest), target);
}

}  // namespace kerntune
