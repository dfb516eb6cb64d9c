// The parts of a CPU's estimate that its heuristic uses too.
#pragma once

#include "tuner/space/stage_facts.h"

namespace kerntune {

// A core starts two loads and two vector operations a cycle.
inline constexpr double kOperationsPerCycle = 2;

// To load one vector of an operand from where it lies, at each step of the reduction. It runs along
// `vector`, and has `columns` neighbours to be transposed with.
double load_cycles(const StageFacts& facts, const Addressing& access, Dimension vector,
                   int64_t lanes, int64_t columns);

// The cost of cpu_estimate() without what the cache blocks decide. The heuristic ranks tiles by it,
// and sizes their blocks by rule.
double cpu_core_cycles(const StageFacts& facts, const StageSchedule& schedule, int threads);

}  // namespace kerntune
