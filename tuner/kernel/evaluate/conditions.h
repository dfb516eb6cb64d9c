// The places where a kernel's data chooses between two ways.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "tuner/kernel/evaluate/column.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// By node: whether its value depends on what a tensor holds.
std::vector<bool> data_dependence(const Kernel& kernel);

// Operands first. A boolean one is a comparison, `and`, `or`, a cast, or the load of an argument.
// The others choose without saying so: `maximum`, `minimum`, and a gather with an `else`.
std::vector<NodeId> conditions_of(const Kernel& kernel);

// How often a condition was evaluated, and how often it surely went each way. The second way is:
// true, the first operand is greater, or the indices are in range.
struct Tally {
  int64_t all = 0;
  std::array<int64_t, 2> ways{};
};

// Counts one block of a condition's results.
void count_outcomes(const Kernel& kernel, const Node& condition,
                    std::span<const Column* const> operands, const Column& results, Tally& tally);

}  // namespace kerntune
