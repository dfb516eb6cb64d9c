// What a job tells its clients.
#include <algorithm>

#include "proto/messages.h"
#include "server/cache/catalog.h"
#include "server/tuning/job.h"

namespace kerntune {

int64_t Job::trials() const {
  int64_t count = plan_.trials_of_finished;
  for (const PlannedTask& planned : plan_.tasks) count += planned.task->trials();
  return count;
}

void Job::add_results(const PlannedTask& planned, std::vector<TuneEvent>& events) const {
  for (const int index : planned.indices) {
    const Tunable& kernel = request().kernels[index];
    KernelResult result = planned.task->result(kernel, index);
    result.roofline_ms = kernel->least_ms(context_.roofline);
    if (index != planned.indices.front()) result.trials = 0;
    *events.emplace_back().mutable_result() = to_message(result);
  }
}

std::vector<TuneEvent> Job::unreported_results() const {
  std::vector<TuneEvent> events;
  for (const PlannedTask& planned : plan_.cached) add_results(planned, events);
  for (const PlannedTask& planned : plan_.tasks) {
    if (!planned.concluded) add_results(planned, events);
  }
  for (int i = 0; !target_ && i < std::ssize(request().kernels); ++i) {
    *events.emplace_back().mutable_result() =
        to_message(missing_result(request().kernels[i], i, {}));
  }
  return events;
}

// These wait until the target is final.
void Job::report_cached() {
  for (const PlannedTask& planned : plan_.cached) add_results(planned, context_.events);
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
  v1::Progress& progress = *context_.events.emplace_back().mutable_progress();
  progress.set_index(plan_.tasks[index].indices.front());
  progress.set_kernel(own.kernel()->name());
  progress.set_phase(enum_to_message<v1::Phase>(own.phase()));
  progress.set_trials(own.trials());
  progress.set_best_ms(own.best_ms());
  progress.set_baseline_ms(own.baseline_ms());
  progress.set_fraction(std::min(1.0, std::max(by_kernels, by_time)));
  progress.set_elapsed_seconds(now);
}

}  // namespace kerntune
