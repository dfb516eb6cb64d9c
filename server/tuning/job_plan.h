// Turns a request into the kernels that need tuning.
#pragma once

#include <memory>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "server/tuning/kernel_tuning.h"

namespace kerntune {

// One tuning, and the kernels of the request that it answers.
struct PlannedKernel {
  std::unique_ptr<KernelTuning> tuning;
  std::vector<int> indices;  // The first is the tuning's own kernel.
};

struct JobPlan {
  std::vector<PlannedKernel> cached;
  std::vector<PlannedKernel> to_tune;
  int64_t trials_of_finished = 0;  // Of the kernels that an earlier attempt at the job finished.
  double time_limit_seconds = 0;   // 0 for none.
};

// Throws InputError for whatever is wrong with the request on any target.
void check_request(const TuneRequest& request);

// Throws InputError for a space or a schedule that does not suit. The request and the store must
// outlive the plan. `resumed_since` is as KernelTuning::load() takes it.
JobPlan make_job_plan(const TuneRequest& request, const Target& target, Store& store,
                      int64_t resumed_since);

}  // namespace kerntune
