// Turns a request into tasks.
#pragma once

#include <memory>
#include <vector>

#include "server/cache/parts.h"
#include "server/tuning/task.h"

namespace kerntune {

struct PlannedTask {
  std::unique_ptr<Task> task;
  // The parts that it answers, its own first. A probe answers none.
  std::vector<int> indices{};
  bool concluded = false;
};

struct JobPlan {
  Parts parts;
  std::vector<PlannedTask> cached;
  std::vector<PlannedTask> tasks;
  int64_t trials_of_finished = 0;  // Of the kernels that an earlier attempt at the job finished.
  double time_limit_seconds = 0;   // 0 for none.
};

// Throws InputError for whatever is wrong with the request on any target.
void check_request(const TuneRequest& request);

// Throws InputError for a space or a schedule that does not suit the job's target.
JobPlan make_job_plan(JobContext& job);

}  // namespace kerntune
