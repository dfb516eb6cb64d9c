#include "client/cli/connection/test_gaps.h"

#include <fmt/format.h>

#include <iostream>
#include <set>

#include "client/cli/connection/interrupt.h"
#include "tuner/kernel/syntax/ranges.h"
#include "worker/check/test_plan.h"
#include "worker/device/posix.h"

namespace kerntune::cli {
namespace {

// Only a kernel with millions of terms in each element takes longer, and it goes without.
constexpr Seconds kPlanningPatience{2};
constexpr size_t kMostWarnings = 5;  // For one kernel.

std::vector<std::string> gaps_of(const Tunable& tunable) {
  const Kernel kernel = timed_case(tunable->formula());
  if (!may_have_gaps(kernel)) return {};
  const Instant deadline = now() + kPlanningPatience;
  const auto checkpoint = [&] {
    if (now() > deadline || interrupt_signal() != 0) throw Stopped();
  };
  try {
    return plan_tests(kernel, checkpoint).gaps;
  } catch (const Stopped&) {
    return {};
  }
}

}  // namespace

void warn_of_test_gaps(const Workload& workload) {
  std::set<std::string> said;
  for (size_t i = 0; i < workload.kernels.size(); ++i) {
    if (const Tunable& kernel = workload.kernels[i]; kernel->source() != nullptr) {
      for (const std::string& warning : workload.notes.at(kernel->key()).warnings) {
        const std::string line = fmt::format("warning: {}: {}\n", kernel->name(), warning);
        if (said.insert(line).second) std::cerr << line;
      }
    }
    const std::vector<std::string> gaps = gaps_of(workload.kernels[i]);
    for (size_t n = 0; n < gaps.size() && n <= kMostWarnings; ++n) {
      const std::string gap = n < kMostWarnings
                                  ? "the condition " + gaps[n]
                                  : fmt::format("{} more went one way", gaps.size() - n);
      std::cerr << fmt::format(
          "warning: {}: {} on the test data, so that case is unchecked; if it can happen, "
          "give a range() that reaches it\n",
          workload.labels.at(i), gap);
    }
  }
}

}  // namespace kerntune::cli
