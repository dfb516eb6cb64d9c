// Chooses a stage's vector axis, register tile and packed operands from a rough count of cycles.
#pragma once

#include <vector>

#include "tuner/space/cpu/plan.h"
#include "tuner/space/stage_facts.h"

namespace kerntune {

// A core that starts two loads and two vector operations a cycle, and takes four to finish one.
inline constexpr double kOperationsPerCycle = 2;
inline constexpr double kLatency = 4;
inline constexpr double kDivisionCycles = 2;

// To move one vector that runs along `dimension`, given `columns` neighbouring ones to transpose it
// with.
double move_cycles(const Addressing& access, Dimension dimension, int64_t lanes, int64_t columns);

// The busiest thread's share of the work, when each takes a run of consecutive tasks.
double busiest_share(const StageFacts& facts, const StageSchedule& schedule, int threads);

struct Tiling {
  StagePlan plan;  // Only `fuse`, `vector`, `upcast`, `unroll` and `pack` are decided.
  double cycles = 0;
  std::vector<double> packing{};  // Per operand: the part of `cycles` that copies all of it once.
};

// Tilings that fuse and vectorise alike: the best for each width of tile. Never empty.
using TilingFamily = std::vector<Tiling>;

std::vector<TilingFamily> find_tilings(const StageFacts& facts);

}  // namespace kerntune
