// Turns a request into the kernels that need tuning.
#pragma once

#include <memory>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "server/kernel_tuning.h"

namespace kerntune {

// One tuning, and the kernels of the request that it answers.
struct PlannedKernel {
  std::unique_ptr<KernelTuning> tuning;
  std::vector<int> indices;  // The first is the tuning's own kernel.
};

struct Plan {
  std::vector<PlannedKernel> cached;
  std::vector<PlannedKernel> to_tune;
  double time_limit_seconds = 0;  // 0 for none.
};

// Throws InputError for whatever is wrong with the request on any target.
void check_request(const TuneRequest& request);

// Throws InputError for a space or a schedule that does not suit. The request and the store must
// outlive the plan.
Plan make_plan(const TuneRequest& request, const Target& target, Store& store);

}  // namespace kerntune
