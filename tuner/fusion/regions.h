// Bounds inference: from the tile of a group's last stage, back to what each other stage computes.
#pragma once

#include <map>
#include <set>

#include "tuner/fusion/reads.h"

namespace kerntune {

struct Regions {
  std::vector<int64_t> counts;                   // The iterations of the tile loops and block loop.
  std::map<int, std::vector<Window>> windows;    // By stage, for each of its axes.
  std::map<TensorId, std::vector<Window>> read;  // What the group reads of each tensor.
  std::set<int> online;                          // The stages that reduce block by block.
  std::set<int> local;                           // Those whose results nothing else needs.

  // Whether the stage computes other outputs in each block.
  bool is_per_block(const Pipeline& pipeline, int stage) const;
  // Whether each of its outputs belongs to just one tile.
  bool is_partition(const Pipeline& pipeline, int stage) const;
};

// Throws FusionFault.
Regions infer_regions(const Pipeline& pipeline, const Dataflow& flow, const Group& group);

// The part of its target that a placed stage writes.
std::vector<Window> region_written(const Pipeline& pipeline, const Stage& stage);

}  // namespace kerntune
