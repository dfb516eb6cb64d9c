#pragma once

#include <vector>

#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// What estimates of time need to know of a stage.
struct StageFacts {
  StageFacts(const Pipeline& whole, const Stage& own, const DeviceLimits& device);

  int64_t extent(Dimension dimension) const { return extent_of(pipeline, stage, dimension); }

  const Pipeline& pipeline;
  const Stage& stage;
  DeviceLimits limits;
  int lanes;
  Addressing output;
  std::vector<Addressing> operands;
  std::vector<Addressing> epilogue;  // Loads outside the reduction.
  double operations = 0;             // For each point, beyond those within operands.
};

}  // namespace kerntune
