// What the property tests of all devices share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/base/random.h"
#include "worker/device/backend.h"

namespace kerntune::testing {

// From 0, unless KERNTUNE_SEEDS=FIRST:COUNT replays a failure or runs for longer.
std::vector<uint64_t> seeds(uint64_t count);

// Legal ones, in the positional spelling, and then the heuristic's.
std::vector<std::string> random_schedules(const Kernel& kernel, const Target& target, int count,
                                          Random& random, double fusing = 0.4);

// Verifies each schedule's nest after every pass. Then checks its results against the evaluator,
// also on data far outside range(), infinities and NaN, and at several run-time sizes.
void require_correct(Backend& backend, const Kernel& kernel, const Target& target,
                     const std::vector<std::string>& schedules);

struct Draws {
  uint64_t kernels;
  int schedules = 2;
  double fusing = 0.4;
};

// Draws the bodies of kernels, and requires random schedules of each to be correct. On a CPU it
// takes GCC and Clang in turn. Gives all the schedules, joined.
std::string check_on(std::string_view device, Draws draws,
                     const std::function<std::string(Random&)>& draw);

// The bodies of kernels that tuners get wrong.
const std::vector<std::string>& tricky_kernels();

}  // namespace kerntune::testing
