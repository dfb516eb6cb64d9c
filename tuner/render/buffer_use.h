// What the renderers of all devices need to know about a nest's buffers.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "tuner/lower/loop_nest.h"

namespace kerntune {

std::set<BufferId> buffers_written(Block& block);
// In ascending order, and without registers.
std::vector<BufferId> buffers_used(const LoopNest& nest, Launch& launch);

// Buffers that all threads share come first, then one copy of the others for each thread.
struct ScratchLayout {
  explicit ScratchLayout(const LoopNest& nest);

  std::vector<int64_t> offsets;  // Per buffer, within its part.
  int64_t common_bytes = 0;
  int64_t thread_bytes = 0;
  int64_t prepared_bytes = 0;  // Not 0 if there is a prepare step.
};

}  // namespace kerntune
