#include "server/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/catalog.h"

namespace kerntune {
namespace {

constexpr double kDefaultTrialTimeoutSeconds = 60;
constexpr size_t kMaxChallengers = 3;
// Whatever takes workers down must not go on to tour the farm.
constexpr int kMaxLosses = 3;

}  // namespace

Job::Job(TuneRequest request, uint64_t first_id, Store& store, const Clock& clock)
    : request_(std::move(request)),
      store_(store),
      clock_(clock),
      submitted_(clock.now()),
      queue_(first_id),
      next_batch_id_(first_id) {}

void Job::aim(const Target& target) {
  plan_ = make_plan(request_, target, store_);
  target_ = target;
  budget_ = Budget(plan_.time_limit_seconds, plan_.to_tune.size());
  if (plan_.to_tune.empty()) finish(SearchEnding::completed);
}

void Job::start(const Device& device) {
  const Target& target = target_.value();
  started_ = true;
  on_gpu_ = offers_gpu(device);
  store_.add_target({target, device.target.threads, device.index, device.target.cache});
  if (target.threads > device.target.threads) {
    notify(fmt::format("{} threads will share the worker's {} core{}, so times will be poor",
                       target.threads, device.target.threads,
                       device.target.threads == 1 ? "" : "s"));
  }
  report_cached();
  enter(Phase::baseline, 0);
}

std::optional<Batch> Job::next_batch(const Device& device) {
  const double since = elapsed();
  if (!started_) start(device);
  Budget::Allowance allowance;
  while (!finished_ && (allowance = prepare_batch()).trials == 0) advance();
  if (finished_) return std::nullopt;

  lease_ = Lease{.batch_id = next_batch_id_++, .since = since};
  report_progress();
  const bool race = phase_ == Phase::race;
  const double best_ms = phase_ == Phase::search ? tuning().time_to_beat() : 0;
  const double timeout = request_.trial_timeout_seconds;
  std::vector<Trial> trials = queue_.lease(allowance.trials, /*together=*/race);
  std::optional<Program> reference = tuning().reference();
  if (trials.size() == 1 && trials[0].program == reference) reference.reset();
  return Batch{.id = batch_out(),
               .kernel = tuning().kernel(),
               .target = target_.value(),
               .trials = std::move(trials),
               .trial_timeout_seconds = timeout > 0 ? timeout : kDefaultTrialTimeoutSeconds,
               .budget_seconds = allowance.seconds,
               .best_ms = best_ms,
               .race = race,
               .reference = std::move(reference),
               // Until there is a result, even a slow candidate is worth having.
               .may_skip = best_ms > 0};
}

Budget::Allowance Job::prepare_batch() {
  if (tuning().given_up()) return {};
  if (phase_ != Phase::search) return {queue_.size(), phase_ == Phase::race ? race_seconds_ : 0};
  // A round comes up empty if none of its candidates could be generated.
  while (true) {
    Budget::Allowance allowance = budget_.search_batch(elapsed(), tuning().best_ms(), on_gpu_);
    if (request_.trials > 0) {
      const int64_t left = std::max<int64_t>(0, request_.trials - tuning().trials());
      allowance.trials = std::min<size_t>(allowance.trials, left);
    }
    if (allowance.trials == 0) return allowance;
    if (queue_.size() < allowance.trials) {
      queue_.add(tuning().propose(allowance.trials - queue_.size()));
    }
    if (!queue_.empty()) return allowance;
    if (tuning().exhausted()) return {};
  }
}

void Job::advance() {
  const bool is_last = current_ + 1 == plan_.to_tune.size();
  if (phase_ == Phase::baseline) {
    enter(is_last ? Phase::search : Phase::baseline, is_last ? 0 : current_ + 1);
  } else if (phase_ == Phase::search) {
    space_used_up_ = tuning().exhausted() && queue_.empty();
    enter(Phase::race, current_);
  } else {
    tuning().conclude(space_used_up_ ? SearchEnding::exhausted : SearchEnding::completed,
                      budget_.spent(current_));
    report(plan_.to_tune[concluded_++]);
    finished_ = is_last;
    if (!is_last) enter(Phase::search, current_ + 1);
  }
}

void Job::enter(Phase phase, size_t kernel) {
  phase_ = phase;
  current_ = kernel;
  queue_.clear();
  switch (phase) {
    case Phase::baseline: queue_.add(tuning().open()); break;
    case Phase::search: budget_.begin_slice(kernel, elapsed()); break;
    case Phase::race: prepare_race(); break;
  }
}

// Queues the largest race that fits, if any does.
void Job::prepare_race() {
  for (size_t challengers = kMaxChallengers; challengers > 0; --challengers) {
    const std::vector<Score> finalists = tuning().finalists(challengers);
    if (finalists.size() < 2) return;
    std::vector<double> times_ms(finalists.size());
    std::ranges::transform(finalists, times_ms.begin(), &Score::time_ms);
    if (const std::optional<double> seconds = budget_.race(elapsed(), times_ms)) {
      race_seconds_ = *seconds;
      queue_.add(tuning().build(finalists));
      return;
    }
  }
}

void Job::accept(const std::vector<TrialResult>& results) {
  std::vector<Measured> measured;
  for (const TrialResult& result : results) {
    if (std::optional<Contender> contender = queue_.settle(result.trial_id)) {
      measured.push_back({std::move(*contender), result.measurement});
    }
  }
  if (measured.empty()) return;
  if (lease_) lease_->results += measured.size();
  if (phase_ == Phase::race) {
    race_results_.insert(race_results_.end(), measured.begin(), measured.end());
    if (queue_.empty()) commit_race();
  } else {
    tuning().record(measured);
  }
  report_progress();
}

void Job::commit_race() {
  tuning().record_race(std::exchange(race_results_, {}));
  queue_.clear();
}

void Job::end_batch(bool worker_lost) {
  if (!lease_) return;
  const Lease lease = *lease_;
  lease_.reset();
  // The silence before a worker is given up says nothing of what trials cost.
  if (!worker_lost) {
    budget_.observe(current_, phase_, elapsed() - lease.since, lease.results, tuning().best_ms());
  }
  if (!race_results_.empty()) commit_race();
  // A batch that comes back untouched counts as lost too, or it could go round for ever.
  if (!worker_lost && lease.results > 0) return;
  if (queue_.count_loss() >= kMaxLosses) {
    throw Error(fmt::format("lost a worker {} times over one trial of {}; see the workers' logs",
                            kMaxLosses, tuning().kernel().name));
  }
}

void Job::give_up_kernel(const std::string& cause) {
  lease_.reset();
  queue_.clear();
  race_results_.clear();
  tuning().give_up(cause);
  if (tuning().best_ms() > 0) {
    notify(fmt::format("{} keeps its best so far: {}", tuning().kernel().name, cause));
  }
}

void Job::enforce_limit() {
  if (phase_ != Phase::baseline && budget_.overrun(elapsed())) finish(SearchEnding::completed);
}

void Job::finish(SearchEnding ending) {
  queue_.clear();
  end_batch(/*worker_lost=*/false);
  report_cached();
  for (; concluded_ < plan_.to_tune.size(); ++concluded_) {
    const PlannedKernel& kernel = plan_.to_tune[concluded_];
    if (started_) kernel.tuning->conclude(ending, budget_.spent(concluded_));
    report(kernel);
  }
  for (size_t i = 0; !target_ && i < request_.kernels.size(); ++i) {
    events_.emplace_back(missing_result(request_.kernels[i], static_cast<int>(i), std::nullopt));
  }
  finished_ = true;
}

void Job::fail(std::exception_ptr error) {
  error_ = std::move(error);
  finished_ = true;
  lease_.reset();
  queue_.clear();
}

void Job::report(const PlannedKernel& kernel) {
  for (const int index : kernel.indices) {
    events_.emplace_back(kernel.tuning->result(request_.kernels[index], index));
  }
}

// These wait until the target is final.
void Job::report_cached() {
  for (const PlannedKernel& kernel : plan_.cached) report(kernel);
  plan_.cached.clear();
}

void Job::report_progress() {
  const double now = elapsed();
  const bool counts_trials = request_.trials > 0 && phase_ != Phase::baseline;
  const double of_kernel =
      counts_trials ? std::min(1.0, static_cast<double>(tuning().trials()) / request_.trials) : 0;
  const double by_kernels = (concluded_ + of_kernel) / plan_.to_tune.size();
  const double by_time = budget_.limit() > 0 ? now / budget_.limit() : 0;
  events_.emplace_back(Progress{.index = plan_.to_tune[current_].indices.front(),
                                .phase = phase_,
                                .trials = tuning().trials(),
                                .best_ms = tuning().best_ms(),
                                .baseline_ms = tuning().baseline_ms(),
                                .fraction = std::min(1.0, std::max(by_kernels, by_time)),
                                .elapsed_seconds = now});
}

std::vector<TuneEvent> Job::take_events() { return std::exchange(events_, {}); }

}  // namespace kerntune
