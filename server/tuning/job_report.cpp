// What a job tells its clients.
#include <algorithm>
#include <utility>

#include "server/cache/catalog.h"
#include "server/tuning/job.h"

namespace kerntune {

int64_t Job::trials() const {
  int64_t count = 0;
  for (const PlannedKernel& kernel : plan_.to_tune) count += kernel.tuning->trials();
  return count + plan_.trials_of_finished;
}

void Job::add_results(const PlannedKernel& kernel, std::vector<KernelResult>& results) const {
  for (const int index : kernel.indices) {
    results.push_back(kernel.tuning->result(request_.kernels[index], index));
    results.back().roofline_ms = request_.kernels[index]->least_ms(roofline_);
  }
}

std::vector<KernelResult> Job::unreported_results() const {
  std::vector<KernelResult> results;
  for (const PlannedKernel& kernel : plan_.cached) add_results(kernel, results);
  for (size_t kernel = 0; kernel < plan_.to_tune.size(); ++kernel) {
    if (kernel >= turns_.size() || !turns_[kernel].concluded)
      add_results(plan_.to_tune[kernel], results);
  }
  for (size_t i = 0; !target_ && i < request_.kernels.size(); ++i) {
    results.push_back(missing_result(request_.kernels[i], static_cast<int>(i), std::nullopt));
  }
  return results;
}

void Job::report(const PlannedKernel& kernel) {
  std::vector<KernelResult> results;
  add_results(kernel, results);
  for (KernelResult& result : results) events_.emplace_back(std::move(result));
}

// These wait until the target is final.
void Job::report_cached() {
  for (const PlannedKernel& kernel : plan_.cached) report(kernel);
  plan_.cached.clear();
}

void Job::report_progress(size_t kernel) {
  const KernelTuning& own = tuning(kernel);
  const Phase phase = turns_[kernel].phase;
  const double now = elapsed();
  const bool counts_trials = request_.trials > 0 && phase != Phase::baseline;
  const double of_kernel =
      counts_trials ? std::min(1.0, static_cast<double>(own.trials()) / request_.trials) : 0;
  const double by_kernels = (concluded_ + of_kernel) / plan_.to_tune.size();
  const double by_time = budget_.limit() > 0 ? now / budget_.limit() : 0;
  const int index = plan_.to_tune[kernel].indices.front();
  events_.emplace_back(Progress{.index = index,
                                .phase = phase,
                                .trials = own.trials(),
                                .best_ms = own.best_ms(),
                                .baseline_ms = own.baseline_ms(),
                                .fraction = std::min(1.0, std::max(by_kernels, by_time)),
                                .elapsed_seconds = now,
                                .kernel = request_.kernels[index]->name()});
}

std::vector<TuneEvent> Job::take_events() { return std::exchange(events_, {}); }

}  // namespace kerntune
