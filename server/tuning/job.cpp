// The order of a job's batches. What it tells its clients is in job_report.cpp.
#include "server/tuning/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "server/cache/catalog.h"

namespace kerntune {
namespace {

constexpr double kStartSeconds = 0.5;
// Of a kernel's time, what is taken to be there to gain even at the roofline.
constexpr double kLeastGainShare = 0.05;

}  // namespace

Job::Job(TuneRequest request, const Options& options, Store& store, const Clock& clock)
    : context_{.request = std::move(request),
               .store = store,
               .background = options.background,
               .elapsed = [this] { return elapsed(); },
               .max_losses = options.max_losses,
               .resumed_since = options.resumption.since,
               .next_id = options.first_id},
      first_id_(options.first_id),
      clock_(clock),
      seconds_used_(options.resumption.seconds_used),
      seconds_served_(seconds_used_) {
  if (!context_.request.detach) counting_since_ = clock.now();
}

double Job::elapsed() const {
  return seconds_used_ + (counting_since_ ? clock_.now() - *counting_since_ : 0);
}

void Job::aim(const Target& target) {
  context_.target = target;
  plan_ = make_job_plan(context_);
  target_ = target;
  kernels_ = plan_.tasks.size();
  context_.budget = Budget(plan_.time_limit_seconds, kernels_);
  if (kernels_ == 0) finish(SearchEnding::completed);
}

void Job::start(const Device& device) {
  const Target& target = context_.target;
  context_.store.add_target({target, device.target.threads, device.index, device.target.cache});
  started_ = true;
  context_.on_gpu = offers_gpu(device);
  if (target.threads > device.target.threads) {
    notify(fmt::format("{} threads will share the worker's {} core{}, so times will be poor",
                       target.threads, device.target.threads,
                       device.target.threads == 1 ? "" : "s"));
  }
  context_.roofline = context_.store.roofline(target_key(target));
  for (auto& probe : make_probe_tasks(context_, kernels_))
    plan_.tasks.push_back({std::move(probe)});
  report_cached();
}

std::optional<Batch> Job::next_batch(const Device& device, size_t workers, bool has_waited) {
  const double since = owed_ && has_waited ? owed_->since : elapsed();
  owed_.reset();
  if (!started_) start(device);
  std::optional<Batch> batch;
  const auto ends_at = [&](size_t index) {
    if (batch) {
      Lease& held = leases_[batch->id] = {index, since};
      for (const Trial& trial : batch->trials) held.trials.push_back(trial.id);
      if (!counting_since_) counting_since_ = clock_.now();
      report_progress(index);
    } else if (task(index).has_recipe_out()) {
      owed_ = {index, since};
    }
    conclude_if_done(index);
    return batch || owed_ || finished_;
  };
  for (size_t index = 0; index < plan_.tasks.size(); ++index) {
    batch = task(index).urgent_batch();
    if (ends_at(index)) return batch;
  }
  if (context_.budget.limit() > 0 && !weigh_kernels()) return std::nullopt;
  for (const size_t index : context_.budget.order()) {
    batch = task(index).search_batch(workers);
    if (ends_at(index)) return batch;
  }
  return std::nullopt;
}

bool Job::weigh_kernels() {
  if (weighed_) return true;
  const auto is_opening = [](const PlannedTask& planned) {
    return planned.task->phase() == Phase::baseline && !planned.task->is_done();
  };
  if (std::ranges::any_of(plan_.tasks, is_opening)) return false;
  std::vector<double> gains;
  for (size_t index = 0; index < kernels_; ++index) {
    double repeat = 0;
    for (const int equal : plan_.tasks[index].indices)
      repeat += plan_.parts.all()[equal].kernel->repeat();
    const double best_ms = task(index).best_ms();
    const double spare_ms = best_ms - task(index).kernel()->least_ms(context_.roofline);
    gains.push_back(repeat * std::max(spare_ms, kLeastGainShare * best_ms));
  }
  // Nothing tells which of a kernel's sizes will be called, so its parts share its gain equally.
  for (size_t index = 0; index < kernels_; index = siblings_of(index).second) {
    const std::span own(gains.data() + index, siblings_of(index).second - index);
    std::ranges::fill(own, std::accumulate(own.begin(), own.end(), 0.0) /
                               static_cast<double>(own.size() * own.size()));
  }
  context_.budget.weigh(gains);
  weighed_ = true;
  return true;
}

std::string Job::why_unbelievable(const TrialResult& result, int worker_generator) const {
  for (const PlannedTask& planned : plan_.tasks) {
    std::string why = planned.task->why_unbelievable(result, worker_generator);
    if (!why.empty()) return why;
  }
  return "";
}

std::vector<Outcome> Job::accept(const std::vector<TrialResult>& results) {
  std::vector<Outcome> stored;
  for (size_t index = 0; index < plan_.tasks.size() && stored.size() < results.size(); ++index) {
    const std::vector<TrialResult> accepted = task(index).accept(results);
    if (accepted.empty()) continue;
    for (const auto& [trial, measurement] : accepted) {
      if (index < kernels_) stored.push_back(measurement.outcome);
      for (auto& [id, held] : leases_) held.results += std::ranges::count(held.trials, trial);
    }
    report_progress(index);
    conclude_if_done(index);
  }
  return stored;
}

void Job::end_batch(uint64_t batch, BatchEnding ending) {
  const Lease held = leases_.extract(batch).mapped();
  const double seconds = elapsed() - held.since;
  if (ending != BatchEnding::lost) seconds_served_ += seconds;
  if (request().detach && leases_.empty()) {
    seconds_used_ = elapsed();
    counting_since_.reset();
  }
  task(held.task).end_batch(batch, ending, seconds, held.results);
  conclude_if_done(held.task);
}

void Job::enforce_limit() {
  if (!context_.budget.overrun(elapsed())) return;
  for (size_t index = 0; index < kernels_; ++index) {
    if (task(index).phase() == Phase::baseline) return;
  }
  finish(SearchEnding::completed);
}

void Job::conclude_if_done(size_t index) {
  if (task(index).is_done()) conclude(index, SearchEnding::completed);
}

void Job::conclude(size_t index, SearchEnding ending) {
  PlannedTask& planned = plan_.tasks[index];
  if (planned.concluded || index >= kernels_) return;
  // A job that spent most of its time waiting has not had what it was granted, so the kernel must
  // not count as tuned for that long.
  const bool starved =
      context_.budget.limit() > 0 && seconds_served_ < elapsed() / 2 - kStartSeconds;
  if (started_) planned.task->conclude(starved ? SearchEnding::stopped : ending);
  add_results(planned, plan_.parts, context_.events);
  planned.concluded = true;
  finished_ = ++concluded_ == kernels_;
}

void Job::finish(SearchEnding ending) {
  for (const auto& [id, held] : std::exchange(leases_, {})) {
    if (held.task >= kernels_) continue;
    if (held.results > 0) seconds_served_ += elapsed() - held.since;
    context_.budget.observe(held.task, task(held.task).phase(), elapsed() - held.since, 0, 0);
  }
  report_cached();
  for (size_t index = 0; index < kernels_; ++index) conclude(index, ending);
  std::ranges::move(unreported_results(), std::back_inserter(context_.events));
  finished_ = true;
}

void Job::fail(std::exception_ptr error) {
  error_ = std::move(error);
  finished_ = true;
  leases_.clear();
}

}  // namespace kerntune
