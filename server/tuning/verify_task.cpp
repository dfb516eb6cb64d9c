#include <algorithm>

#include "server/cache/catalog.h"
#include "server/tuning/standings.h"
#include "server/tuning/task.h"
#include "server/tuning/winner_rules.h"

namespace kerntune {
namespace {

constexpr double kRaceSeconds = 0.5;

// Races the stored winner against the baseline. The stored time stays, or a slow drift would never
// be seen. A winner that proves wrong goes.
class VerifyTask final : public Task {
 public:
  VerifyTask(JobContext& job, const Tunable& kernel, KernelSearch search,
             std::optional<Rival> rival)
      : Task(job, kernel, Phase::race),
        search_(std::move(search)),
        standings_(job.store, kernel, job.target, search_, /*narrowed=*/false),
        winner_(job.store.winner(standings_.key())),
        rival_(std::move(rival)) {
    race_seconds_ = kRaceSeconds;
    done_ = !winner_;
    if (winner_) standings_.load(/*retune=*/false, /*resumed_since=*/0);
  }

  double best_ms() const override { return winner_ ? winner_->score.time_ms : 0; }
  double baseline_ms() const override { return standings_.baseline_ms(); }

  KernelResult result(const Tunable& named, int index) override {
    KernelResult result = missing_result(named, index, job_.target);
    if (!winner_) {
      note_variants(result, resolve_for_lookup({.exact = job_.target}, {}, job_.store), job_.store);
      return result;
    }
    if (today_ && today_->ok()) {
      set_score(result, named,
                {winner_->score.candidate, today_->time_ms, baseline_ms(), today_->spread});
    } else if (today_ || !given_up_for_.empty()) {
      result.status = ResultStatus::failed;
      result.error = today_ ? "the stored winner ended with " + cause_of(*today_) : given_up_for_;
      if (today_ && is_fault(today_->outcome)) {
        result.error += "; it is no longer served, and `kerntune db unban` brings it back";
      }
    }
    result.against_ms = rival_ && rival_->kernel->key() == result.key ? result.time_ms : rival_ms_;
    result.stored_ms = winner_->score.time_ms;
    result.stale = winner_->stale() || reopened_;
    result.reopened = reopened_;
    return result;
  }

 private:
  Recipe open() override {
    const Winner& winner = winner_.value();
    Recipe recipe{.given = {standings_.baseline()}};
    if (winner.program.source.empty()) recipe.given.push_back(winner.score.candidate);
    return recipe;
  }

  std::vector<Contender> take(Prepared prepared) override {
    Winner& winner = winner_.value();
    for (const auto& [candidate, program, rival] : prepared.contenders) {
      if (standings_.is_sound_baseline(candidate)) reference_ = program;
      if (winner.program.source.empty() && is_same(candidate, winner.score.candidate)) {
        winner.program = program;
      }
    }
    // This generator cannot follow its schedule, so it is not served either.
    if (winner.program.source.empty()) {
      winner_.reset();
      return {};
    }
    std::vector<Contender> all;
    if (reference_ && reference_ != winner.program)
      all.push_back({standings_.baseline(), *reference_});
    all.push_back({winner.score.candidate, winner.program});
    if (!rival_ || rival_->kernel->key() == standings_.key().kernel) return all;
    if (auto other = winner_to_serve({rival_->kernel->key(), standings_.key().target},
                                     rival_->kernel, job_.target, job_.store)) {
      if (!rival_->sizes.empty())
        other->program.scalars.assign(rival_->sizes.begin(), rival_->sizes.end());
      all.push_back({other->score.candidate, std::move(other->program), rival_->timed});
    }
    return all;
  }

  void complete(Batch& batch) override { batch.reference = reference_; }
  // The first release's workers blamed a winner without testing their own machine.
  int oldest_witness(Outcome) const override { return 2; }

  void record(const std::vector<Measured>& all) override {
    std::vector<Measured> results = all;
    std::erase_if(results, [&](const Measured& result) {
      if (result.contender.kernel) rival_ms_ = result.measurement.time_ms;
      return result.contender.kernel.has_value();
    });
    const Winner& winner = winner_.value();
    const auto own = std::ranges::find(
        results, winner.program, [](const Measured& result) { return result.contender.program; });
    if (own == results.end()) return;
    const Measurement& today = own->measurement;
    const bool had_company = reference_ && reference_ != winner.program;
    const auto passed = [](const Measured& result) { return result.measurement.ok(); };
    if (is_fault(today.outcome) && had_company && std::ranges::none_of(results, passed)) {
      return give_up(
          "the stored winner and the baseline both failed, so this machine may be at fault, and "
          "the cache is unchanged: " +
          cause_of(today));
    }
    today_ = today;
    Store& store = job_.store;
    const CacheKey& key = standings_.key();
    Transaction transaction = store.transaction();
    // Another job may have stored a new one meanwhile.
    const std::optional<Winner> stored = store.winner(key);
    const bool is_stored = stored && stored->created == winner.created &&
                           is_same(stored->score.candidate, winner.score.candidate);
    const bool ran_todays_code = (is_stored ? *stored : winner).has_todays_code();
    for (const Measured& result : results) {
      if (&result != &*own || ran_todays_code) standings_.add(result, /*raced=*/true);
    }
    if (is_stored && is_fault(today.outcome) && !ran_todays_code) store.depose_winner(key);
    standings_.replace_faulty_winner();
    // Whatever gave it a false time gave its rivals theirs, so the whole search is in doubt.
    reopened_ = is_stored && today.ok() && is_far_from(today.time_ms, winner.score.time_ms);
    if (reopened_) store.retract_times(key);
    transaction.commit();
  }

  KernelSearch search_;
  Standings standings_;
  std::optional<Winner> winner_;
  std::optional<Rival> rival_;
  double rival_ms_ = 0;
  std::optional<Program> reference_;
  std::optional<Measurement> today_;
  bool reopened_ = false;
};

}  // namespace

std::unique_ptr<Task> make_verify_task(JobContext& job, const Tunable& kernel, KernelSearch search,
                                       std::optional<Rival> rival) {
  return std::make_unique<VerifyTask>(job, kernel, std::move(search), std::move(rival));
}

}  // namespace kerntune
