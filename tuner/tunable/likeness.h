// What makes two kernels similar, and how one's schedule is carried over to the other.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/target/target.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {

// Databases hold these values. The two hashes may collide, which costs speed and never legality.
struct Likeness {
  int64_t structure = 0;  // Of what the kernel computes, blind to sizes and the values of literals.
  int64_t outline = 0;    // Of how many output and reduction axes each of its stages has.
  double scale = 0;       // The sum of the base-2 logarithms of `extents`.
  std::vector<int64_t> extents{};  // Of each stage's axes.
};

Likeness likeness_of(const Kernel& kernel);

// How many doublings and halvings turn one list of extents into the other.
double shape_distance(const std::vector<int64_t>& from, const std::vector<int64_t>& to);

// The candidate of the kernel's default space that keeps as much of another kernel's knob values
// as is legal. At worst it is one of the heuristic's. `config` may hold anything.
Candidate adapt_candidate(const Kernel& kernel, const Target& target, const KnobValues& config);

}  // namespace kerntune
