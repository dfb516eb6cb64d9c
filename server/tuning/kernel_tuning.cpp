#include "server/tuning/kernel_tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "proto/kernel_bytes.h"
#include "server/cache/catalog.h"
#include "server/tuning/related_searches.h"
#include "server/tuning/winner_rules.h"
#include "tuner/base/thread_pool.h"

namespace kerntune {
namespace {

// A candidate slower than the best by more than this would not win on a second look.
constexpr double kFinalistRatio = 1.3;

bool is_same(const Candidate& a, const Candidate& b) { return a.schedule == b.schedule; }

std::string cause_of(const Measurement& failure) {
  return fmt::format("{}{}{}", name_of(failure.outcome), failure.message.empty() ? "" : ": ",
                     failure.message);
}

}  // namespace

KernelTuning::KernelTuning(Store& store, const Tunable& kernel, const Target& target,
                           const SearchOptions& options)
    : store_(store),
      kernel_(kernel),
      target_(target),
      key_{kernel->key(), target_key(target)},
      search_(kernel, target, options),
      space_key_(search_.space_key()),
      narrowed_(!options.space.empty() || !options.named_space.empty() ||
                !options.schedule.empty()) {}

void KernelTuning::load(Effort granted, bool retune, int64_t resumed_since) {
  granted_ = granted;
  incumbent_ = store_.winner(key_);
  const std::vector<StoredSearch> searches = store_.searches(key_, space_key_);
  const auto is_own = [&](const StoredSearch& search) {
    return search.created >= resumed_since && search.ending != SearchEnding::stopped &&
           search.granted.seconds == granted.seconds && search.granted.trials == granted.trials;
  };
  const bool was_finished = resumed_since > 0 && !searches.empty() && is_own(searches.back());
  const bool tuned = was_finished || (!retune && is_tuned(searches, granted));
  cached_ = tuned && !narrowed_ && incumbent_ && !incumbent_->stale();
  if (!cached_) {
    baseline_ = search_.baseline();
    load_trials(retune, resumed_since);
    cached_ = tuned && narrowed_ && !has_failed(searches.back().best.candidate);
    if (cached_) settled_ = searches.back().best;
  }
  if (cached_) trials_ = was_finished ? searches.back().had.trials : 0;
}

void KernelTuning::load_to_verify() {
  verifying_ = true;
  incumbent_ = winner_to_serve(key_, kernel_, target_, store_);
  cached_ = !incumbent_;
  if (cached_) return;
  baseline_ = search_.baseline();
  load_trials(/*retune=*/false, /*resumed_since=*/0);
}

void KernelTuning::load_trials(bool retune, int64_t resumed_since) {
  std::set<std::string> own;
  for (const StoredTrial& trial : store_.trials(key_)) {
    // Measuring afresh need not find a wrong result again: not every run's whole output is
    // compared.
    const bool barred = trial.measurement.outcome == Outcome::wrong_result;
    const bool is_own =
        resumed_since > 0 && trial.created >= resumed_since && trial.space == space_key_;
    if (trial.generator != kGeneratorVersion || (retune && !barred && !is_own)) continue;
    const bool raced = trial.phase == Phase::race;
    standings_.note({trial.candidate, trial.measurement, in_space(trial.candidate), raced});
    if (is_own && !raced) own.insert(trial.candidate.schedule);
  }
  trials_ = std::ssize(own);
  // The search may ask again for those that were cut short by a limit that no longer holds.
  const bool has_best = best_ms() > 0;
  for (const Standing* standing : standings_.all()) {
    const Outcome outcome = standing->measurement.outcome;
    const bool retry = outcome == Outcome::timeout || (outcome == Outcome::too_slow && !has_best);
    if (!retry || own.contains(standing->candidate.schedule)) untold_.push_back(standing);
  }
}

std::vector<Contender> KernelTuning::open() {
  std::vector<Contender> batch;
  if (verifying_) {
    const Winner& winner = incumbent_.value();
    const std::optional<Program> baseline = reference();
    if (baseline && baseline != winner.program) batch.push_back({baseline_, *baseline});
    batch.push_back({winner.score.candidate, winner.program});
    return batch;
  }
  store_.add_kernel(kernel_, kernel_bytes(kernel_));
  if (baseline_ms() == 0) add_generated({baseline_}, batch);
  if (narrowed_) {
    if (best_ms() > 0 || in_space(baseline_)) return batch;
    for (Contender& first : propose(1, 0)) batch.push_back(std::move(first));
  } else if (incumbent_ && incumbent_->stale()) {
    // This job will retire the stale winner, so its schedule gets a turn with today's generator.
    const Candidate& old = incumbent_->score.candidate;
    if (!is_same(old, baseline_) && standings_.find(old.schedule) == nullptr) {
      add_generated({old}, batch);
    }
  }
  return batch;
}

std::vector<Contender> KernelTuning::propose(size_t count, double progress) {
  // Not sooner, so that it learns from the kernels before it in the same job.
  if (!std::exchange(primed_, true)) search_.prime(related_searches(store_, kernel_, target_));
  search_.set_progress(progress);
  for (const Standing* standing : untold_) search_.tell(standing->candidate, standing->measurement);
  untold_.clear();
  std::vector<Candidate> candidates;
  while (candidates.size() < count && !exhausted_) {
    std::optional<Candidate> candidate = search_.ask();
    exhausted_ = !candidate;
    if (candidate) candidates.push_back(std::move(*candidate));
  }
  std::vector<Contender> batch;
  add_generated(candidates, batch);
  return batch;
}

// Generating code is most of what a trial costs the daemon, so all cores share it. A schedule that
// cannot be lowered costs one trial, like one that does not compile.
void KernelTuning::add_generated(const std::vector<Candidate>& candidates,
                                 std::vector<Contender>& batch) {
  std::vector<Measured> made(candidates.size());
  for_each_in_parallel(made.size(), [&](size_t i) {
    made[i].contender.candidate = candidates[i];
    try {
      made[i].contender.program = kernel_->program(target_, candidates[i].schedule);
    } catch (const std::exception& error) {
      made[i].measurement = {.outcome = Outcome::compile_error,
                             .message = fmt::format("cannot generate code: {}", error.what())};
    }
  });
  for (Measured& result : made) {
    if (result.measurement.ok()) {
      batch.push_back(std::move(result.contender));
    } else {
      add_trial(result, /*raced=*/false);
    }
  }
}

void KernelTuning::add_trial(const Measured& result, bool raced) {
  const Candidate& candidate = result.contender.candidate;
  const Phase alone = is_same(candidate, baseline_) ? Phase::baseline : Phase::search;
  store_.add_trial(key_, {.space = space_key_,
                          .phase = raced ? Phase::race : alone,
                          .candidate = candidate,
                          .measurement = result.measurement});
  standings_.note({candidate, result.measurement, in_space(candidate), raced});
  if (raced) return;
  untold_.push_back(standings_.find(candidate.schedule));
  ++trials_;
}

void KernelTuning::record(const std::vector<Measured>& results) {
  Transaction transaction = store_.transaction();
  for (const Measured& result : results) add_trial(result, /*raced=*/false);
  replace_faulty_winner();
  std::optional<Winner> winner = store_.winner(key_);
  for (const auto& [contender, measurement] : results) {
    const Score score{contender.candidate, measurement.time_ms, baseline_ms()};
    if (!measurement.ok() || (winner && !displaces(score, *winner))) continue;
    winner = Winner{.score = score, .program = contender.program};
    store_.set_winner(key_, *winner);
  }
  transaction.commit();
}

void KernelTuning::replace_faulty_winner() {
  const std::optional<Winner> winner = store_.winner(key_);
  if (!winner || !winner->has_todays_code() || !has_failed(winner->score.candidate)) return;
  store_.depose_winner(key_);
  for (const Standing* next :
       standings_.fastest(standings_.all().size(), /*in_space_only=*/false)) {
    // Another runner-up has had only samples of its output checked.
    if (!next->raced && !is_same(next->candidate, baseline_) && baseline_ms() > 0) continue;
    store_.set_winner(key_, {.score = score_of(*next),
                             .program = kernel_->program(target_, next->candidate.schedule)});
    return;
  }
}

std::vector<Score> KernelTuning::finalists(size_t challengers) {
  std::vector<Score> scores;
  const auto enter = [&](const Score& score) {
    const auto is_entered = [&](const Score& other) {
      return is_same(other.candidate, score.candidate);
    };
    if (!has_failed(score.candidate) && std::ranges::none_of(scores, is_entered)) {
      scores.push_back(score);
    }
  };
  const double cutoff = best_ms() * kFinalistRatio;
  if (cutoff == 0) return scores;
  if (baseline_ms() > 0) enter({baseline_, baseline_ms(), baseline_ms()});
  for (const std::optional<Winner>& holder : {incumbent_, store_.winner(key_)}) {
    if (holder && holder->generator == kGeneratorVersion) enter(holder->score);
  }
  for (const Standing* standing : standings_.fastest(challengers, /*in_space_only=*/true)) {
    if (standing->measurement.time_ms <= cutoff) enter(score_of(*standing));
  }
  return scores;
}

std::vector<Contender> KernelTuning::build(const std::vector<Score>& scores) const {
  std::vector<Contender> contenders;
  contenders.reserve(scores.size());
  for (const Score& score : scores) {
    contenders.push_back({score.candidate, kernel_->program(target_, score.candidate.schedule)});
  }
  return contenders;
}

std::optional<Program> KernelTuning::reference() {
  const Standing* baseline = standings_.find(baseline_.schedule);
  if (baseline != nullptr && !baseline->measurement.ok()) return std::nullopt;
  if (!baseline_program_) baseline_program_ = kernel_->program(target_, baseline_.schedule);
  return baseline_program_;
}

double KernelTuning::time_to_beat() {
  const std::optional<Winner> winner = store_.winner(key_);
  return best_ms() > 0 && winner ? std::max(best_ms(), winner->score.time_ms) : best_ms();
}

// The stored time stays, or a slow drift would never be seen. A winner that proves wrong goes.
void KernelTuning::record_verification(const std::vector<Measured>& results) {
  const Winner& winner = incumbent_.value();
  const auto own = std::ranges::find(
      results, winner.program, [](const Measured& result) { return result.contender.program; });
  if (own == results.end()) return;
  const Measurement& today = own->measurement;
  const bool had_company = baseline_program_ && baseline_program_ != winner.program;
  const auto passed = [](const Measured& result) { return result.measurement.ok(); };
  if (is_fault(today.outcome) && had_company && std::ranges::none_of(results, passed)) {
    return give_up(
        fmt::format("the stored winner and the baseline both failed, so this machine may "
                    "be at fault, and the cache is unchanged: {}",
                    cause_of(today)));
  }
  verified_ = today;
  Transaction transaction = store_.transaction();
  // Another job may have stored a new one meanwhile.
  const std::optional<Winner> stored = store_.winner(key_);
  const bool is_stored = stored && stored->created == winner.created &&
                         is_same(stored->score.candidate, winner.score.candidate);
  const bool ran_todays_code = (is_stored ? *stored : winner).has_todays_code();
  for (const Measured& result : results) {
    if (&result != &*own || ran_todays_code) add_trial(result, /*raced=*/true);
  }
  if (is_stored && is_fault(today.outcome) && !ran_todays_code) store_.depose_winner(key_);
  replace_faulty_winner();
  // Whatever gave it a false time gave its rivals theirs, so the whole search is in doubt.
  reopened_ = is_stored && today.ok() && is_far_from(today.time_ms, winner.score.time_ms);
  if (reopened_) store_.retract_times(key_);
  transaction.commit();
}

void KernelTuning::set_verified(KernelResult& result, const Tunable& named) const {
  if (!incumbent_) {
    return note_variants(result, resolve_for_lookup({.exact = target_}, {}, store_), store_);
  }
  if (verified_ && verified_->ok()) {
    set_score(result, named,
              {incumbent_->score.candidate, verified_->time_ms, baseline_ms(), verified_->spread});
  } else if (verified_ || given_up()) {
    result.status = ResultStatus::failed;
    result.error =
        verified_ ? "the stored winner ended with " + cause_of(*verified_) : given_up_for_;
    if (verified_ && is_fault(verified_->outcome)) {
      result.error += "; it is no longer served, and `kerntune db unban` brings it back";
    }
  }
  result.stored_ms = incumbent_->score.time_ms;
  result.stale = incumbent_->stale() || reopened_;
  result.reopened = reopened_;
}

void KernelTuning::record_race(const std::vector<Measured>& results) {
  if (verifying_) return record_verification(results);
  Transaction transaction = store_.transaction();
  for (const Measured& result : results) add_trial(result, /*raced=*/true);
  std::vector<Score> finishers;
  for (const auto& [contender, measurement] : results) {
    if (!measurement.ok()) continue;
    finishers.push_back(
        {contender.candidate, measurement.time_ms, baseline_ms(), measurement.spread});
  }
  const auto entry_of = [&](const Candidate& candidate) {
    return std::ranges::find_if(results, [&](const Measured& result) {
      return is_same(result.contender.candidate, candidate);
    });
  };

  const std::string defender = (incumbent_ ? incumbent_->score.candidate : baseline_).schedule;
  if (const Score* champion = race_winner(finishers, defender)) {
    // A winner that was not in the race is stale, or was stored meanwhile by another job.
    const std::optional<Winner> winner = store_.winner(key_);
    if (!winner || champion->time_ms < winner->score.time_ms ||
        entry_of(winner->score.candidate) != results.end()) {
      store_.set_winner(key_, {.score = *champion,
                               .program = entry_of(champion->candidate)->contender.program,
                               .raced = true});
    }
  }
  replace_faulty_winner();
  transaction.commit();

  std::erase_if(finishers, [&](const Score& score) { return !in_space(score.candidate); });
  if (const Score* best = race_winner(finishers, defender)) settled_ = *best;
}

void KernelTuning::conclude(SearchEnding ending, double seconds) {
  const std::optional<Score> best = best_in_space();
  const bool stopped = ending == SearchEnding::stopped;
  if (!best || verifying_ || given_up() || (stopped && trials_ == 0)) return;
  Transaction transaction = store_.transaction();
  const std::optional<Winner> winner = store_.winner(key_);
  if (!winner || (winner->stale() && !narrowed_ && !stopped)) {
    store_.set_winner(key_, {.score = *best,
                             .program = kernel_->program(target_, best->candidate.schedule),
                             .raced = settled_.has_value()});
  }
  store_.add_search(key_, {.space = space_key_,
                           .granted = granted_,
                           .had = {seconds, trials_},
                           .ending = ending,
                           .best = *best});
  transaction.commit();
}

KernelResult KernelTuning::result(const Tunable& named, int index) {
  KernelResult result = missing_result(named, index, target_);
  if (verifying_) {
    set_verified(result, named);
    return result;
  }
  result.cached = cached_ && trials_ == 0;
  result.trials = &named == &kernel_ ? trials_ : 0;
  if (narrowed_) {
    if (const std::optional<Score> best = best_in_space()) set_score(result, named, *best);
  } else if (const std::optional<Winner> winner = store_.winner(key_)) {
    set_score(result, named, winner->score);
    result.stale = winner->stale();
  }
  if (result.status == ResultStatus::missing) {
    result.error = why_failed();
    if (!result.error.empty()) result.status = ResultStatus::failed;
  }
  return result;
}

// Empty if nothing in the space has been tried.
std::string KernelTuning::why_failed() const {
  if (given_up()) return given_up_for_;
  std::vector<const Standing*> tried = standings_.all();
  std::erase_if(tried, [](const Standing* standing) { return !standing->in_space; });
  if (tried.empty()) return "";
  const std::string cause = cause_of(tried.front()->measurement);
  if (tried.size() == 1) return "the only candidate tried ended with " + cause;
  return fmt::format("none of {} candidates gave a good result; the first ended with {}",
                     tried.size(), cause);
}

double KernelTuning::best_ms() const {
  const std::optional<Score> best = best_in_space();
  return best ? best->time_ms : 0;
}

double KernelTuning::baseline_ms() const {
  const Standing* standing = standings_.find(baseline_.schedule);
  return standing != nullptr && standing->measurement.ok() ? standing->measurement.time_ms : 0;
}

bool KernelTuning::in_space(const Candidate& candidate) const {
  return !narrowed_ || search_.contains(candidate);
}

bool KernelTuning::has_failed(const Candidate& candidate) const {
  const Standing* standing = standings_.find(candidate.schedule);
  return standing != nullptr && is_fault(standing->measurement.outcome);
}

Score KernelTuning::score_of(const Standing& standing) const {
  return {standing.candidate, standing.measurement.time_ms, baseline_ms()};
}

std::optional<Score> KernelTuning::best_in_space() const {
  if (settled_) return settled_;
  const std::vector<const Standing*> best = standings_.fastest(1, /*in_space_only=*/true);
  if (best.empty()) return std::nullopt;
  return score_of(*best.front());
}

}  // namespace kerntune
