#pragma once

#include <vector>

#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// What knobs, heuristics and estimates need to know of a stage. Its arguments must outlive it.
struct StageFacts {
  StageFacts(const Pipeline& whole, const Stage& own, const Target& device);

  int64_t extent(Dimension dimension) const { return extent_of(pipeline, stage, dimension); }

  const Pipeline& pipeline;
  const Stage& stage;
  const Target& target;
  const DeviceLimits& limits = target.limits;
  int lanes;
  Addressing output;
  std::vector<Addressing> operands;
  std::vector<bool> prepared;        // For each operand, whether packing it is free.
  std::vector<Addressing> epilogue;  // Loads outside the reduction.
  double operations = 0;             // For each point, beyond those within operands.
};

}  // namespace kerntune
