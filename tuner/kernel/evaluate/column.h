#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// A node's values at each point of a block, or one value if it is the same at all of them.
using Column = std::vector<Value>;

inline const Value& lane_of(const Column& column, size_t lane) {
  return column[column.size() == 1 ? 0 : lane];
}

inline size_t lanes_of(std::span<const Column* const> columns) {
  size_t lanes = 1;
  for (const Column* column : columns) lanes = std::max(lanes, column->size());
  return lanes;
}

// Computes a cast, an operator or a function for a whole block.
void apply(const Kernel& kernel, const Node& node, std::span<const Column* const> operands,
           const Arithmetic& arithmetic, Column& result);

// Gives an identity to each inexact float in such a result, if all that it stems from is known.
void identify(const Node& node, std::span<const Column* const> operands, Column& result);
// One made from two numbers.
uint64_t identity_of(uint64_t first, uint64_t second);

}  // namespace kerntune
