// Data within range() may leave a branch of a kernel untested: `X[i] > 5` is never true of -1 to 1.
// Such a kernel gets further data sets, made from its own constants.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "worker/check/test_data.h"

namespace kerntune {

struct TestPlan {
  std::vector<Inputs> sets;  // By DataSet.
  // For each condition that still went only one way: "'X[i] * X[i] < -1' was never true".
  std::vector<std::string> gaps;
};

// The same on every machine. It evaluates a few samples of a few sets, and nothing for a kernel
// without conditions. `checkpoint` is as for Evaluator.
TestPlan plan_tests(
    const Kernel& kernel, const std::function<void()>& checkpoint = [] {});

// Whether that plan could have a gap. Only a condition that is written as one is reported.
bool may_have_gaps(const Kernel& kernel);

}  // namespace kerntune
