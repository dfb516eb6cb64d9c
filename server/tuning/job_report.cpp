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

void Job::add_results(const PlannedTask& planned, Parts& parts,
                      std::vector<TuneEvent>& events) const {
  for (const int index : planned.indices) {
    const Tunable& kernel = parts.all()[index].kernel;
    KernelResult result = planned.task->result(kernel, index);
    result.roofline_ms = kernel->least_ms(context_.roofline);
    if (index != planned.indices.front()) result.trials = 0;
    if (const auto whole = parts.add(index, std::move(result)))
      *events.emplace_back().mutable_result() = to_message(*whole);
  }
}

std::vector<TuneEvent> Job::unreported_results() const {
  std::vector<TuneEvent> events;
  Parts parts = plan_.parts;
  for (const PlannedTask& planned : plan_.cached) add_results(planned, parts, events);
  for (const PlannedTask& planned : plan_.tasks) {
    if (!planned.concluded) add_results(planned, parts, events);
  }
  for (int i = 0; !target_ && i < std::ssize(request().kernels); ++i) {
    *events.emplace_back().mutable_result() =
        to_message(missing_result(request().kernels[i], i, {}));
  }
  return events;
}

// These wait until the target is final.
void Job::report_cached() {
  for (const PlannedTask& planned : plan_.cached)
    add_results(planned, plan_.parts, context_.events);
  plan_.cached.clear();
}

int Job::owner_of(size_t index) const {
  return plan_.parts.owner(plan_.tasks[index].indices.front());
}

std::pair<size_t, size_t> Job::siblings_of(size_t index) const {
  size_t first = index;
  size_t end = index + 1;
  while (first > 0 && owner_of(first - 1) == owner_of(index)) --first;
  while (end < kernels_ && owner_of(end) == owner_of(index)) ++end;
  return {first, end};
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
  progress.set_index(owner_of(index));
  progress.set_kernel(own.kernel()->name());
  progress.set_phase(enum_to_message<v1::Phase>(own.phase()));
  const auto [first, end] = siblings_of(index);
  for (size_t other = first; other < end; ++other)
    progress.set_trials(progress.trials() + task(other).trials());
  progress.set_best_ms(own.best_ms());
  progress.set_baseline_ms(own.baseline_ms());
  progress.set_fraction(std::min(1.0, std::max(by_kernels, by_time)));
  progress.set_elapsed_seconds(now);
}

}  // namespace kerntune
