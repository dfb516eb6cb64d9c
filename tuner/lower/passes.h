// The steps of lowering, one to a file. lower.cpp lists them in order.
#pragma once

#include "tuner/lower/translate.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// Each appends the launches of one stage to the nest.
using StageBuilder = void(const Lowering& lowering, const Stage& stage,
                          const StageSchedule& schedule);
StageBuilder build_cpu_stage, build_gpu_stage;

// The schedule's loops, accumulators and copies. Every access is masked, so it is already correct.
LoopNest build_loops(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
                     StageBuilder* build_stage);

// Cuts loops where a bounds test changes its answer, so that the interior runs free of tests, and
// tails and borders have constant masks.
void split_edges(LoopNest& nest);

// Replaces each upcast and unroll loop by copies of its body.
void unroll_tiles(LoopNest& nest);

// Replaces a gather along fused axes by a masked load from each row that the vector can reach.
void split_gathers(LoopNest& nest);

// Replaces strided vector accesses by contiguous ones and shuffles.
void shuffle_vectors(LoopNest& nest);

// Merges a GPU thread's accesses to aligned neighbours into ones of up to 128 bits.
void widen_accesses(LoopNest& nest);

}  // namespace kerntune
