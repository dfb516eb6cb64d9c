// Lists a stage's vector axes, register tiles and packed operands, for the estimator to rank.
#pragma once

#include <vector>

#include "tuner/space/cpu/plan.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

struct Tiling {
  StagePlan plan;  // Only `fuse`, `vector`, `upcast`, `unroll` and `pack` are decided.
  double cycles = 0;
};

// Tilings that fuse and vectorise alike: the best for each width of tile. Never empty.
using TilingFamily = std::vector<Tiling>;

std::vector<TilingFamily> find_tilings(const StageFacts& facts);

}  // namespace kerntune
