// The steps of lowering, one to a file. lower.cpp lists them in order.
#pragma once

#include "tuner/lower/translate.h"
#include "tuner/schedule/schedule.h"
#include "tuner/target/target.h"

namespace kerntune {

// The code of a stage in a group, for one tile.
struct PlacedCode {
  std::vector<Block> copies;  // Of operands, before all loops. Others see them after a barrier.
  Block body;
};

// Each gives the code of a placed stage. For any other, it appends launches to the nest.
using StageBuilder = PlacedCode(const Lowering& lowering, const Stage& stage,
                                const StageSchedule& schedule);
StageBuilder build_cpu_stage, build_gpu_stage;

Launch build_scatter(const Lowering& lowering, const Scatter& scatter, TensorId target);

// Appends the launches of a group.
void build_group(const Lowering& lowering, const Schedule& schedule, const GroupSteps& steps,
                 StageBuilder* build_stage);

// The schedule's loops, accumulators and copies. Every access is masked, so it is already correct.
LoopNest build_loops(const Pipeline& original, const Schedule& schedule, const Target& target,
                     StageBuilder* build_stage);

// Narrows a reduction's loop to the iterations that a mask leaves something to add, and a
// conditional store's to those in which it may store.
void skip_masked(LoopNest& nest);

// Cuts loops where a bounds test changes its answer, so that the interior runs free of tests, and
// tails and borders have constant masks.
void split_edges(LoopNest& nest);

// Branches, for each tile that may reach past a run-time size, to versions for how much is left.
void split_tails(LoopNest& nest);

// Replaces each upcast and unroll loop by copies of its body.
void unroll_tiles(LoopNest& nest);

// Replaces a gather along fused axes by a masked load from each row that the vector can reach.
void split_gathers(LoopNest& nest);

// Replaces strided vector accesses by contiguous ones and shuffles.
void shuffle_vectors(LoopNest& nest);

// Moves a buffer from shared memory to registers if no two threads touch the same element, and
// drops the barriers that then guard nothing.
void promote_to_registers(LoopNest& nest);

// Merges a GPU thread's accesses to aligned neighbours into ones of up to 128 bits.
void widen_accesses(LoopNest& nest);

}  // namespace kerntune
