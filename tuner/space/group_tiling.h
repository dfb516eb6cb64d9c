#pragma once

#include <optional>

#include "tuner/fusion/regions.h"
#include "tuner/space/family.h"

namespace kerntune {

struct TiledGroup {
  Group group;
  double gain = 0;    // Roughly the bytes of traffic that it saves, less what it repeats.
  bool fits = false;  // Whether what a tile keeps at hand fits the cache that it is meant for.
  bool fills_device = false;
  std::vector<int> repeated{};  // Stages that several tiles would compute.
};

// Sizes the tile of those stages, and the block and parts if it is to be online. Empty if the group
// is illegal or has no use for blocks.
std::optional<TiledGroup> tile_group(const Pipeline& pipeline, const Dataflow& flow,
                                     const std::vector<int>& stages, bool online,
                                     const TileGoals& goals);

// The bytes of traffic that the stages save at most by running together.
double shared_traffic(const Pipeline& pipeline, const Dataflow& flow,
                      const std::vector<int>& stages);

// Sizes for a tile of an axis, from its length down, each about half the one before.
std::vector<int64_t> tile_sizes(int64_t length);

}  // namespace kerntune
