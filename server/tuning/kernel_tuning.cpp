#include "server/tuning/kernel_tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "proto/kernel_bytes.h"
#include "server/cache/catalog.h"
#include "server/tuning/related_searches.h"
#include "server/tuning/winner_rules.h"
#include "tuner/base/lists.h"

namespace kerntune {
namespace {

// A candidate slower than the best by more than this would not win on a second look.
constexpr double kFinalistRatio = 1.3;

}  // namespace

KernelTuning::KernelTuning(Store& store, const Tunable& kernel, const Target& target,
                           KernelSearch search, bool narrowed)
    : store_(store),
      kernel_(kernel),
      target_(target),
      search_(std::make_shared<KernelSearch>(std::move(search))),
      narrowed_(narrowed),
      standings_(store, kernel, target, *search_, narrowed) {}

bool KernelTuning::load(Effort granted, bool retune, int64_t resumed_since) {
  granted_ = granted;
  retune_ = retune;
  incumbent_ = store_.winner(key_);
  const std::vector<StoredSearch> searches = store_.searches(key_, standings_.space_key());
  const auto is_own = [&](const StoredSearch& search) {
    return search.created >= resumed_since && search.ending != SearchEnding::stopped &&
           search.granted.seconds == granted.seconds && search.granted.trials == granted.trials;
  };
  const bool was_finished = resumed_since > 0 && !searches.empty() && is_own(searches.back());
  const bool tuned = was_finished || (!retune && is_tuned(searches, granted));
  cached_ = tuned && !narrowed_ && incumbent_ && !incumbent_->stale();
  if (!cached_) {
    load_trials(retune, resumed_since);
    cached_ = tuned && narrowed_ && !standings_.has_failed(searches.back().best.candidate);
    if (cached_) settled_ = searches.back().best;
  }
  if (cached_) trials_ = was_finished ? searches.back().had.trials : 0;
  return cached_;
}

void KernelTuning::load_trials(bool retune, int64_t resumed_since) {
  const std::set<std::string> own = standings_.load(retune, resumed_since);
  trials_ = std::ssize(own);
  // The search may ask again for those that were cut short by a limit that no longer holds.
  const bool has_best = best_ms() > 0;
  for (const Standing* standing : standings_.all()) {
    const Outcome outcome = standing->measurement.outcome;
    const bool retry = outcome == Outcome::timeout || (outcome == Outcome::too_slow && !has_best);
    if (!retry || own.contains(standing->candidate.schedule)) untold_.push_back(standing);
  }
}

// So a space that has gained a value has only its new points measured.
void KernelTuning::adopt_trials() {
  const std::vector<StoredTrial> trials = trials_of_family(store_, kernel_, target_);
  if (trials.empty()) return;
  Transaction transaction = store_.transaction();
  for (const StoredTrial& trial : trials) {
    standings_.add({{trial.candidate}, trial.measurement}, trial.phase == Phase::race);
  }
  untold_ = standings_.all();
  // Of those checked against a formula, a runner-up has had only samples checked.
  const std::optional<Score> best = best_in_space();
  if (best && !store_.winner(key_) && kernel_->checked_against() != "formula") {
    store_.set_winner(
        key_, {.score = *best, .program = kernel_->program(target_, best->candidate.schedule)});
  }
  transaction.commit();
}

Recipe KernelTuning::open() {
  store_.add_kernel(kernel_, kernel_bytes(kernel_));
  if (!retune_ && kernel_->source() != nullptr && store_.trials(key_, 1).empty()) adopt_trials();
  const bool needs_a_point = narrowed_ && best_ms() == 0 && !standings_.in_space(baseline_);
  Recipe recipe = needs_a_point ? propose(1, 0) : Recipe{};
  recipe.given = {baseline_};
  if (!narrowed_ && incumbent_ && incumbent_->stale()) {
    // This job will retire the stale winner, so its schedule gets a turn with today's generator.
    const Candidate& old = incumbent_->score.candidate;
    if (!is_same(old, baseline_) && standings_.find(old.schedule) == nullptr) {
      recipe.given.push_back(old);
    }
  }
  return recipe;
}

Recipe KernelTuning::propose(size_t count, double progress) {
  Recipe recipe{.search = search_, .wanted = count, .progress = progress};
  // Not sooner, so that it learns from the kernels before it in the same job.
  if (!std::exchange(primed_, true)) recipe.related = related_searches(store_, kernel_, target_);
  for (const Standing* standing : std::exchange(untold_, {})) {
    recipe.news.push_back({{standing->candidate}, standing->measurement});
  }
  return recipe;
}

// A schedule that cannot be lowered costs one trial, like one that does not compile.
std::vector<Contender> KernelTuning::take(Prepared prepared) {
  for (const Measured& failure : prepared.failures) add_trial(failure);
  std::vector<Contender>& made = prepared.contenders;
  if (!baseline_program_ && !made.empty() && is_same(made.front().candidate, baseline_)) {
    baseline_program_ = made.front().program;
    if (baseline_ms() > 0) made.erase(made.begin());
  }
  return std::move(made);
}

void KernelTuning::add_trial(const Measured& result) {
  standings_.add(result, /*raced=*/false);
  untold_.push_back(standings_.find(result.contender.candidate.schedule));
  ++trials_;
}

void KernelTuning::record(const std::vector<Measured>& results) {
  Transaction transaction = store_.transaction();
  for (const Measured& result : results) add_trial(result);
  standings_.replace_faulty_winner();
  std::optional<Winner> winner = store_.winner(key_);
  for (const auto& [contender, measurement] : results) {
    const Score score{contender.candidate, measurement.time_ms, baseline_ms()};
    if (!measurement.ok() || (winner && !displaces(score, *winner))) continue;
    winner = Winner{.score = score, .program = contender.program};
    store_.set_winner(key_, *winner);
  }
  transaction.commit();
}

std::vector<Score> KernelTuning::finalists(size_t challengers) {
  std::vector<Score> scores;
  const auto enter = [&](const Score& score) {
    const auto is_entered = [&](const Score& other) {
      return is_same(other.candidate, score.candidate);
    };
    if (!standings_.has_failed(score.candidate) && std::ranges::none_of(scores, is_entered)) {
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
    if (standing->measurement.time_ms <= cutoff) enter(standings_.score_of(*standing));
  }
  return scores;
}

std::optional<Program> KernelTuning::reference() const {
  return standings_.is_sound_baseline(baseline_) ? baseline_program_ : std::nullopt;
}

double KernelTuning::time_to_beat() {
  const std::optional<Winner> winner = store_.winner(key_);
  return best_ms() > 0 && winner ? std::max(best_ms(), winner->score.time_ms) : best_ms();
}

void KernelTuning::record_race(const std::vector<Measured>& results) {
  Transaction transaction = store_.transaction();
  for (const Measured& result : results) standings_.add(result, /*raced=*/true);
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
  standings_.replace_faulty_winner();
  transaction.commit();

  std::erase_if(finishers,
                [&](const Score& score) { return !standings_.in_space(score.candidate); });
  if (const Score* best = race_winner(finishers, defender)) settled_ = *best;
}

void KernelTuning::conclude(SearchEnding ending, double seconds) {
  const std::optional<Score> best = best_in_space();
  const bool stopped = ending == SearchEnding::stopped;
  if (!best || (stopped && trials_ == 0)) return;
  Transaction transaction = store_.transaction();
  const std::optional<Winner> winner = store_.winner(key_);
  if (!winner || (winner->stale() && !narrowed_ && !stopped)) {
    store_.set_winner(key_, {.score = *best,
                             .program = kernel_->program(target_, best->candidate.schedule),
                             .raced = settled_.has_value()});
  }
  store_.add_search(key_, {.space = standings_.space_key(),
                           .granted = granted_,
                           .had = {seconds, trials_},
                           .ending = ending,
                           .best = *best});
  transaction.commit();
}

KernelResult KernelTuning::result(const Tunable& named, int index,
                                  const std::string& given_up_for) {
  KernelResult result = missing_result(named, index, target_);
  result.cached = cached_ && trials_ == 0;
  result.trials = trials_;
  if (narrowed_) {
    if (const std::optional<Score> best = best_in_space()) set_score(result, named, *best);
  } else if (const std::optional<Winner> winner = store_.winner(key_)) {
    set_score(result, named, winner->score);
    result.stale = winner->stale();
  }
  if (result.status == ResultStatus::missing) {
    result.error = given_up_for.empty() ? why_failed() : given_up_for;
    if (!result.error.empty()) result.status = ResultStatus::failed;
  }
  return result;
}

std::vector<std::string> KernelTuning::remarks() const {
  std::vector<std::string> lines;
  std::map<Outcome, int> failures;
  for (const Standing* standing : standings_.all()) {
    const Measurement& measured = standing->measurement;
    if (!measured.ok() && measured.outcome != Outcome::too_slow) ++failures[measured.outcome];
    if (!measured.ok() || measured.message.empty()) continue;
    const std::string line = kernel_->name() + ": " + measured.message;
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  if (failures.empty() || best_ms() == 0) return lines;
  const auto counts = mapped(failures, [](const auto& kind) {
    return fmt::format("{} {}", kind.second, name_of(kind.first));
  });
  lines.push_back(
      fmt::format("{}: of {} configurations, some failed ({}); `kerntune explain` says why",
                  kernel_->name(), standings_.all().size(), fmt::join(counts, ", ")));
  return lines;
}

// Empty if nothing in the space has been tried.
std::string KernelTuning::why_failed() const {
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

std::optional<Score> KernelTuning::best_in_space() const {
  if (settled_) return settled_;
  const std::vector<const Standing*> best = standings_.fastest(1, /*in_space_only=*/true);
  if (best.empty()) return std::nullopt;
  return standings_.score_of(*best.front());
}

}  // namespace kerntune
