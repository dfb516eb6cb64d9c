// The order of a job's batches. What it tells its clients is in job_report.cpp.
#include "server/tuning/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/cache/catalog.h"
#include "server/cache/possible_time.h"
#include "server/tuning/winner_rules.h"
#include "tuner/base/interval.h"

namespace kerntune {
namespace {

constexpr double kDefaultTrialTimeoutSeconds = 60;
constexpr double kStartSeconds = 0.5;
// The more trials a search has had, the more of its fastest are so by luck.
constexpr int64_t kTrialsPerChallenger = 10;
constexpr int64_t kFewestChallengers = 3;
constexpr int64_t kMostChallengers = 6;
// The roofline probes take a second or two, which a shorter job would miss. A client's start-up
// comes off its limit, so this is what is left of 30.
constexpr double kSecondsWorthProbing = 28;
// Of a kernel's time, what is taken to be there to gain even at the roofline.
constexpr double kLeastGainShare = 0.05;

}  // namespace

Job::Job(TuneRequest request, const Options& options, Store& store, const Clock& clock)
    : request_(std::move(request)),
      options_(options),
      store_(store),
      clock_(clock),
      seconds_used_(options.resumption.seconds_used),
      seconds_served_(seconds_used_),
      next_id_(options.first_id) {
  if (!request_.detach) counting_since_ = clock.now();
}

double Job::elapsed() const {
  return seconds_used_ + (counting_since_ ? clock_.now() - *counting_since_ : 0);
}

void Job::aim(const Target& target) {
  plan_ = make_job_plan(request_, target, store_, options_.resumption.since);
  target_ = target;
  budget_ = Budget(plan_.time_limit_seconds, plan_.to_tune.size());
  if (plan_.to_tune.empty()) finish(SearchEnding::completed);
}

void Job::start(const Device& device) {
  const Target& target = target_.value();
  store_.add_target({target, device.target.threads, device.index, device.target.cache});
  started_ = true;
  on_gpu_ = offers_gpu(device);
  if (target.threads > device.target.threads) {
    notify(fmt::format("{} threads will share the worker's {} core{}, so times will be poor",
                       target.threads, device.target.threads,
                       device.target.threads == 1 ? "" : "s"));
  }
  roofline_ = store_.roofline(target_key(target));
  if (is_worth_probing()) probes_ = RooflineProbes(target);
  report_cached();
}

bool Job::is_worth_probing() const {
  if (request_.verify || request_.trials > 0 || !request_.search.schedule.empty()) return false;
  return (roofline_.empty() || request_.retune) && budget_.limit() >= kSecondsWorthProbing &&
         (plan_.to_tune.size() > 1 || is_greedy(request_.search.strategy));
}

void Job::open(size_t kernel) {
  Turn& turn = turns_.emplace_back();
  if (request_.verify) {
    turn.phase = Phase::race;
    turn.race_seconds = budget_.race(kernel, 0, {}).value_or(0);
  }
  turn.queue.add(tuning(kernel).open(), next_id_);
  advance(kernel);
}

std::optional<Batch> Job::next_batch(const Device& device, size_t workers) {
  const double since = elapsed();
  if (!started_) start(device);
  // Baselines and races go first, as all else waits for them.
  const auto lease_whole = [&](size_t kernel) -> std::optional<Batch> {
    const Turn& turn = turns_[kernel];
    if (turn.phase == Phase::search || turn.queue.unleased() == 0) return std::nullopt;
    return lease(kernel, {turn.queue.unleased(), turn.race_seconds}, since);
  };
  for (size_t kernel = 0; kernel < plan_.to_tune.size() && !finished_; ++kernel) {
    if (kernel == turns_.size()) open(kernel);
    if (std::optional<Batch> batch = lease_whole(kernel)) return batch;
  }
  if (finished_) return std::nullopt;
  if (std::optional<Batch> batch = probes_.next_batch(next_id_)) {
    if (!counting_since_) counting_since_ = clock_.now();
    probes_since_[batch->id] = since;
    return batch;
  }
  if (budget_.limit() > 0 && !weigh_kernels()) return std::nullopt;
  for (const size_t kernel : budget_.order()) {
    const Turn& turn = turns_[kernel];
    if (turn.phase != Phase::search || turn.search_is_over) continue;
    const Budget::Allowance allowance = prepare_search(kernel, workers);
    if (allowance.trials > 0) return lease(kernel, allowance, since);
    advance(kernel);
    if (std::optional<Batch> batch = lease_whole(kernel)) return batch;
  }
  return std::nullopt;
}

bool Job::weigh_kernels() {
  if (weighed_) return true;
  if (!probes_.finished() || std::ranges::count(turns_, Phase::baseline, &Turn::phase) > 0) {
    return false;
  }
  if (probes_.is_complete()) {
    roofline_ = higher_of(roofline_, probes_.roofline());
    store_.set_roofline(target_key(target_.value()), roofline_);
  }
  std::vector<double> gains;
  for (const PlannedKernel& kernel : plan_.to_tune) {
    double repeat = 0;
    for (const int index : kernel.indices) repeat += request_.kernels[index]->repeat();
    const double best_ms = kernel.tuning->best_ms();
    const double spare_ms = best_ms - kernel.tuning->kernel()->least_ms(roofline_);
    gains.push_back(repeat * std::max(spare_ms, kLeastGainShare * best_ms));
  }
  budget_.weigh(gains);
  weighed_ = true;
  return true;
}

double Job::search_progress(size_t kernel) {
  const KernelTuning& own = tuning(kernel);
  const double by_time = budget_.search_share(kernel, elapsed());
  if (request_.trials > 0) return std::max(by_time, 1.0 * own.trials() / request_.trials);
  if (!is_greedy(request_.search.strategy)) return by_time;
  Stall& stall = turns_[kernel].stall;
  stall.note(own.trials(), by_time, own.best_ms());
  return std::max(by_time, stall.fraction(own.kernel()->least_ms(roofline_)));
}

Budget::Allowance Job::prepare_search(size_t kernel, size_t workers) {
  Turn& turn = turns_[kernel];
  KernelTuning& own = tuning(kernel);
  if (!std::exchange(turn.has_slice, true)) budget_.begin_slice(kernel, elapsed());
  const double progress = search_progress(kernel);
  if (progress >= 1) {
    turn.search_is_over = true;
    return {};
  }
  // A round comes up empty if none of its candidates could be generated.
  while (true) {
    Budget::Allowance allowance = budget_.search_batch(kernel, elapsed(), own.best_ms(), on_gpu_);
    const bool has_time = allowance.trials > 0;
    const size_t leased = turn.queue.size() - turn.queue.unleased();
    if (request_.trials > 0) {
      const int64_t left = std::max<int64_t>(0, request_.trials - own.trials());
      const int64_t share = ceil_div(left, static_cast<int64_t>(workers));
      allowance.trials =
          std::min<size_t>(allowance.trials, std::clamp<int64_t>(left - leased, 0, share));
    }
    if (turn.queue.unleased() < allowance.trials) {
      turn.queue.add(own.propose(allowance.trials - turn.queue.unleased(), progress), next_id_);
    }
    if (allowance.trials > 0 && turn.queue.unleased() > 0) return allowance;
    if (allowance.trials > 0 && !own.exhausted()) continue;
    // Trials that are out may yet come back unmeasured.
    turn.search_is_over = !has_time || leased == 0;
    return {};
  }
}

// Queues the largest race that fits, if any does.
void Job::prepare_race(size_t kernel) {
  Turn& turn = turns_[kernel];
  turn.space_used_up = tuning(kernel).exhausted() && turn.queue.empty() && !turn.dropped_a_trial;
  turn.phase = Phase::race;
  turn.queue.clear();
  if (tuning(kernel).given_up()) return;
  const size_t wanted = std::clamp(tuning(kernel).trials() / kTrialsPerChallenger,
                                   kFewestChallengers, kMostChallengers);
  for (size_t challengers = wanted; challengers > 0; --challengers) {
    const std::vector<Score> finalists = tuning(kernel).finalists(challengers);
    if (finalists.size() < 2) return;
    std::vector<double> times_ms(finalists.size());
    std::ranges::transform(finalists, times_ms.begin(), &Score::time_ms);
    if (const std::optional<double> seconds = budget_.race(kernel, elapsed(), times_ms)) {
      turn.race_seconds = *seconds;
      turn.queue.add(tuning(kernel).build(finalists), next_id_);
      return;
    }
  }
}

void Job::advance(size_t kernel) {
  Turn& turn = turns_[kernel];
  if (turn.batches_out > 0 || turn.concluded) return;
  if (turn.phase == Phase::baseline && turn.queue.empty()) turn.phase = Phase::search;
  if (turn.phase == Phase::search && turn.search_is_over) prepare_race(kernel);
  if (turn.phase == Phase::race && turn.queue.empty()) {
    conclude(kernel, turn.space_used_up ? SearchEnding::exhausted : SearchEnding::completed);
    finished_ = concluded_ == plan_.to_tune.size();
  }
}

Batch Job::lease(size_t kernel, Budget::Allowance allowance, double since) {
  Turn& turn = turns_[kernel];
  const uint64_t id = next_id_++;
  const bool race = turn.phase == Phase::race;
  const double best_ms = turn.phase == Phase::search ? tuning(kernel).time_to_beat() : 0;
  const double timeout = request_.trial_timeout_seconds;
  std::vector<Trial> trials = turn.queue.lease(id, allowance.trials, /*together=*/race);
  std::optional<Program> reference = tuning(kernel).reference();
  if (trials.size() == 1 && trials[0].program == reference) reference.reset();

  Lease& held = leases_[id] = {kernel, since, trials.size()};
  for (const Trial& trial : trials) held.trials.push_back(trial.id);
  ++turn.batches_out;
  if (!counting_since_) counting_since_ = clock_.now();
  report_progress(kernel);
  return Batch{.id = id,
               .kernel = tuning(kernel).kernel(),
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

std::optional<TimedProgram> Job::best_of_batch(uint64_t batch) const {
  if (probes_.holds(batch)) return std::nullopt;
  const size_t kernel = leases_.at(batch).kernel;
  const std::optional<Score> best = tuning(kernel).best_in_space();
  if (turns_[kernel].phase != Phase::search || !best) return std::nullopt;
  return TimedProgram{tuning(kernel).build({*best}).front().program, best->time_ms};
}

std::string Job::why_unbelievable(const TrialResult& result, int worker_generator) const {
  const Tunable* kernel = probes_.kernel_of(result.trial_id);
  for (size_t i = 0; i < turns_.size() && kernel == nullptr; ++i) {
    if (turns_[i].queue.contains(result.trial_id)) kernel = &tuning(i).kernel();
  }
  if (kernel == nullptr) return "";
  const Measurement& measured = result.measurement;
  if (measured.ok()) return why_impossible(measured.time_ms, *kernel, target_.value());
  if (can_convict(worker_generator, *kernel, measured.outcome, request_.verify)) return "";
  return fmt::format("it is too old to tell whether {} is at fault; upgrade it ({}: {})",
                     (*kernel)->name(), name_of(measured.outcome), measured.message);
}

std::vector<Outcome> Job::accept(const std::vector<TrialResult>& results) {
  probes_.accept(results);
  std::vector<Outcome> outcomes;
  for (size_t kernel = 0; kernel < turns_.size() && outcomes.size() < results.size(); ++kernel) {
    Turn& turn = turns_[kernel];
    std::vector<Measured> measured;
    for (const TrialResult& result : results) {
      std::optional<Contender> contender = turn.queue.settle(result.trial_id);
      if (!contender) continue;
      measured.push_back({std::move(*contender), result.measurement});
      outcomes.push_back(result.measurement.outcome);
      for (auto& [id, held] : leases_)
        held.unreported -= std::ranges::count(held.trials, result.trial_id);
    }
    if (measured.empty()) continue;
    if (turn.phase == Phase::race) {
      turn.race_results.insert(turn.race_results.end(), measured.begin(), measured.end());
      if (turn.queue.empty()) commit_race(kernel);
    } else {
      tuning(kernel).record(measured);
    }
    report_progress(kernel);
    // It may be a lost worker's late word.
    advance(kernel);
  }
  return outcomes;
}

void Job::commit_race(size_t kernel) {
  turns_[kernel].queue.clear();
  tuning(kernel).record_race(std::exchange(turns_[kernel].race_results, {}));
}

void Job::pause_if_idle() {
  if (!request_.detach || batches_out() > 0) return;
  seconds_used_ = elapsed();
  counting_since_.reset();
}

void Job::end_batch(uint64_t batch, BatchEnding ending) {
  if (probes_.holds(batch)) {
    probes_.end_batch(batch);
    if (ending != BatchEnding::lost) seconds_served_ += elapsed() - probes_since_.at(batch);
    return pause_if_idle();
  }
  const Lease held = leases_.extract(batch).mapped();
  Turn& turn = turns_[held.kernel];
  --turn.batches_out;
  const size_t results = held.trials.size() - held.unreported;
  // The silence before a worker is given up says nothing of what trials cost.
  if (ending != BatchEnding::lost) {
    seconds_served_ += elapsed() - held.since;
    budget_.observe(held.kernel, turn.phase, elapsed() - held.since, results,
                    tuning(held.kernel).best_ms());
  }
  pause_if_idle();
  if (!turn.race_results.empty()) commit_race(held.kernel);
  // A batch that comes back untouched counts as lost too, or it could go round for ever.
  if (ending == BatchEnding::lost || (ending == BatchEnding::returned && results == 0)) {
    count_loss(batch, held.kernel);
  }
  turn.queue.take_back(batch);
  advance(held.kernel);
}

// Whatever takes workers down must not go on to tour the farm. Nothing is stored against it, since
// the machines may be to blame.
void Job::count_loss(uint64_t batch, size_t kernel) {
  Turn& turn = turns_[kernel];
  if (turn.queue.count_loss(batch, options_.max_losses) == 0) return;
  const std::string cause =
      fmt::format("lost a worker {} times over one trial of {}; see the workers' logs",
                  options_.max_losses, tuning(kernel).kernel()->name());
  if (turn.phase == Phase::baseline || request_.verify) return give_up(kernel, cause);
  turn.dropped_a_trial = true;
  notify(cause + (turn.phase == Phase::race ? ". Its race is skipped" : ". The trial is dropped"));
}

void Job::give_up_kernel(uint64_t batch, const std::string& cause) {
  if (!probes_.holds(batch)) give_up(leases_.at(batch).kernel, cause);
}

void Job::give_up(size_t kernel, const std::string& cause) {
  Turn& turn = turns_[kernel];
  turn.queue.clear();
  turn.race_results.clear();
  turn.search_is_over = true;
  tuning(kernel).give_up(cause);
  if (tuning(kernel).best_ms() > 0 && !request_.verify) {
    notify(fmt::format("{} keeps its best so far: {}", tuning(kernel).kernel()->name(), cause));
  }
}

void Job::enforce_limit() {
  if (!budget_.overrun(elapsed()) || turns_.size() < plan_.to_tune.size()) return;
  if (std::ranges::count(turns_, Phase::baseline, &Turn::phase) == 0)
    finish(SearchEnding::completed);
}

void Job::conclude(size_t kernel, SearchEnding ending) {
  // A job that spent most of its time waiting has not had what it was granted, so the kernel must
  // not count as tuned for that long.
  const bool starved = budget_.limit() > 0 && seconds_served_ < elapsed() / 2 - kStartSeconds;
  if (starved && ending == SearchEnding::completed) ending = SearchEnding::stopped;
  if (started_) tuning(kernel).conclude(ending, budget_.spent(kernel));
  report(plan_.to_tune[kernel]);
  turns_[kernel].concluded = true;
  ++concluded_;
}

void Job::finish(SearchEnding ending) {
  for (const auto& [id, held] : std::exchange(leases_, {})) {
    if (held.unreported < held.trials.size()) seconds_served_ += elapsed() - held.since;
    budget_.observe(held.kernel, turns_[held.kernel].phase, elapsed() - held.since, 0, 0);
  }
  probes_ = {};
  report_cached();
  turns_.resize(plan_.to_tune.size());
  for (size_t kernel = 0; kernel < turns_.size(); ++kernel) {
    if (!turns_[kernel].race_results.empty()) commit_race(kernel);
    if (!turns_[kernel].concluded) conclude(kernel, ending);
  }
  for (KernelResult& result : unreported_results()) events_.emplace_back(std::move(result));
  finished_ = true;
}

void Job::fail(std::exception_ptr error) {
  error_ = std::move(error);
  finished_ = true;
  leases_.clear();
  probes_ = {};
}

}  // namespace kerntune
