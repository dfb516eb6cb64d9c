// What a job tells its clients.
#include <algorithm>

#include "server/cache/catalog.h"
#include "server/tuning/job.h"

namespace kerntune {

int64_t Job::trials() const {
  int64_t count = plan_.trials_of_finished;
  for (const PlannedTask& planned : plan_.tasks) count += planned.task->trials();
  return count;
}

void Job::add_results(const PlannedTask& planned, std::vector<KernelResult>& results) const {
  for (const int index : planned.indices) {
    const Tunable& kernel = request().kernels[index];
    KernelResult& result = results.emplace_back(planned.task->result(kernel, index));
    result.roofline_ms = kernel->least_ms(context_.roofline);
    if (index != planned.indices.front()) result.trials = 0;
  }
}

std::vector<KernelResult> Job::unreported_results() const {
  std::vector<KernelResult> results;
  for (const PlannedTask& planned : plan_.cached) add_results(planned, results);
  for (const PlannedTask& planned : plan_.tasks) {
    if (!planned.concluded) add_results(planned, results);
  }
  for (size_t i = 0; !target_ && i < request().kernels.size(); ++i) {
    results.push_back(missing_result(request().kernels[i], static_cast<int>(i), std::nullopt));
  }
  return results;
}

void Job::report(const PlannedTask& planned) {
  std::vector<KernelResult> results;
  add_results(planned, results);
  for (KernelResult& result : results) context_.events.emplace_back(std::move(result));
}

// These wait until the target is final.
void Job::report_cached() {
  for (const PlannedTask& planned : plan_.cached) report(planned);
  plan_.cached.clear();
}

void Job::report_progress(size_t index) {
  if (index >= kernels_) return;
  const Task& own = task(index);
  const double now = elapsed();
  const double limit = context_.budget.limit();
  const bool counts_trials = request().trials > 0 && own.phase() != Phase::baseline;
  const double of_kernel =
      counts_trials ? std::min(1.0, static_cast<double>(own.trials()) / request().trials) : 0;
  const double by_kernels = (concluded_ + of_kernel) / kernels_;
  const double by_time = limit > 0 ? now / limit : 0;
  context_.events.emplace_back(Progress{.index = plan_.tasks[index].indices.front(),
                                        .phase = own.phase(),
                                        .trials = own.trials(),
                                        .best_ms = own.best_ms(),
                                        .baseline_ms = own.baseline_ms(),
                                        .fraction = std::min(1.0, std::max(by_kernels, by_time)),
                                        .elapsed_seconds = now,
                                        .kernel = own.kernel()->name()});
}

}  // namespace kerntune
