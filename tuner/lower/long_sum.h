// An f32 that takes n equal terms drifts by up to n * 2.2e-8 of their sum. What is here keeps every
// chain of additions short, so that a sum of any length stays within 1e-4 under any schedule.
#pragma once

#include <optional>

#include "tuner/lower/loop_nest.h"
#include "tuner/schedule/schedule.h"

namespace kerntune {

// A long sum carries its accumulators over into totals of their own, before each `period`th
// iteration of the schedule's loop at `level`.
struct Carries {
  int level = 0;
  int64_t period = 1;
};
// None if the stage needs none.
std::optional<Carries> carries_of(const Pipeline& pipeline, const Stage& stage,
                                  const StageSchedule& schedule);

// Adds an accumulator to its total, and leaves in it only what that addition rounded away.
Block carry(LoopNest& nest, Place accumulator, Place total, Expr mask);
// Adds the total back at the end of the sum.
Assign carry_back(LoopNest& nest, Place accumulator, Place total, Expr mask);

// Whether an iteration of the carrying loop, counted from 0, starts a period.
Expr starts_period(ExprPool& exprs, const Carries& carries, Expr iteration);
// That loop, of at most `extent` iterations, cut into periods that each start with `before`. Unlike
// a test in its body, this leaves a hot loop as it was.
Block in_periods(ExprPool& exprs, const Carries& carries, For loop, int64_t extent, Block before);

// As ExprPool::fold, but a long f32 sum is added up in blocks, and those in blocks again.
Expr fold_in_blocks(ExprPool& exprs, Op op, Expr variable, Expr start, Expr term);

}  // namespace kerntune
