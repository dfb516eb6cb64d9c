// Chooses a stage's vector axis, register tile and packed operands from a rough count of cycles.
#pragma once

#include <vector>

#include "tuner/schedule/access.h"
#include "tuner/schedule/cpu_plan.h"
#include "tuner/target/target.h"

namespace kerntune {

// What the heuristic needs to know of a stage.
struct StageFacts {
  StageFacts(const Pipeline& whole, const Stage& own, const DeviceLimits& device);

  int64_t extent(Dimension dimension) const { return extent_of(pipeline, stage, dimension); }

  const Pipeline& pipeline;
  const Stage& stage;
  DeviceLimits limits;
  int lanes;
  Access output;
  std::vector<Access> operands;
  std::vector<Access> epilogue;  // Loads outside the reduction.
  double operations = 0;         // For each point, beyond those within operands.
};

struct Tiling {
  StagePlan plan;  // Only `fuse`, `vector`, `upcast`, `unroll` and `pack` are decided.
  double cycles = 0;
};

// Tilings that fuse and vectorise alike: the best for each width of tile. Never empty.
using TilingFamily = std::vector<Tiling>;

std::vector<TilingFamily> find_tilings(const StageFacts& facts);

}  // namespace kerntune
