#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/tuning/kernel_tuning.h"
#include "server/tuning/stall.h"
#include "server/tuning/task.h"
#include "tuner/base/interval.h"

namespace kerntune {
namespace {

// The more trials a search has had, the more of its fastest are so by luck.
constexpr int64_t kTrialsPerChallenger = 10;
constexpr int64_t kFewestChallengers = 3;
constexpr int64_t kMostChallengers = 6;

// Measures the baseline, searches while the budget lasts, and races the finalists. It keeps the
// time and the phases, and KernelTuning the results.
class SearchTask final : public Task {
 public:
  SearchTask(JobContext& job, const Tunable& kernel, KernelSearch search, bool narrowed,
             Effort granted, size_t slot)
      : Task(job, kernel, Phase::baseline),
        tuning_(job.store, kernel, job.target, std::move(search), narrowed),
        slot_(slot) {
    done_ = tuning_.load(granted, job.request.retune, job.resumed_since);
  }

  std::optional<Batch> search_batch(size_t workers) override {
    if (phase_ != Phase::search || search_is_over_) return std::nullopt;
    if (!std::exchange(has_slice_, true)) job_.budget.begin_slice(slot_, job_.elapsed());
    // A round comes up empty if none of its candidates could be generated.
    while (round_ || begin_round(workers)) {
      if (!collect()) return std::nullopt;
      const Budget::Allowance allowance = std::exchange(round_, std::nullopt).value();
      if (queue_.unleased() > 0) return lease(allowance);
    }
    advance();
    return urgent_batch();
  }

  void give_up(const std::string& cause) override {
    Task::give_up(cause);
    search_is_over_ = true;
    if (best_ms() == 0) return;
    job_.events.push_back(
        notice(fmt::format("{} keeps its best so far: {}", kernel()->name(), cause)));
  }

  void conclude(SearchEnding ending) override {
    Task::conclude(ending);
    if (done_ && space_used_up_) ending = SearchEnding::exhausted;
    if (given_up_for_.empty()) tuning_.conclude(ending, job_.budget.spent(slot_));
    if (kernel()->source() == nullptr) return;
    for (std::string& line : tuning_.remarks()) job_.events.push_back(notice(std::move(line)));
  }

  KernelResult result(const Tunable& named, int index) override {
    return tuning_.result(named, index, given_up_for_);
  }
  std::optional<TimedProgram> known_good() const override {
    // Source may be erratic, and must not get a worker set aside.
    if (phase_ != Phase::search || kernel()->source() != nullptr) return std::nullopt;
    const std::optional<Winner> winner = job_.store.winner(tuning_.key());
    if (!winner || winner->stale()) return std::nullopt;
    return TimedProgram{winner->program, winner->score.time_ms};
  }
  int64_t trials() const override { return tuning_.trials(); }
  double best_ms() const override { return tuning_.best_ms(); }
  double baseline_ms() const override { return tuning_.baseline_ms(); }

 private:
  Recipe open() override { return tuning_.open(); }

  std::vector<Contender> take(Prepared prepared) override {
    if (phase_ == Phase::race) return std::move(prepared.contenders);
    exhausted_ |= prepared.exhausted;
    return tuning_.take(std::move(prepared));
  }

  void complete(Batch& batch) override {
    batch.reference = tuning_.reference();
    if (phase_ == Phase::search) batch.best_ms = tuning_.time_to_beat();
    // Until there is a result, even a slow candidate is worth having.
    const bool is_source = kernel()->source() != nullptr;
    batch.may_skip = batch.best_ms > 0 && !is_source;
    batch.patient = is_source && !is_greedy(job_.request.search.strategy);
  }

  void record(const std::vector<Measured>& results) override {
    phase_ == Phase::race ? tuning_.record_race(results) : tuning_.record(results);
  }

  // The silence before a worker is given up says nothing of what trials cost.
  void note_batch(BatchEnding ending, double seconds, size_t results) override {
    if (ending != BatchEnding::lost)
      job_.budget.observe(slot_, phase_, seconds, results, best_ms());
  }

  void note_dropped_trial(const std::string& cause) override {
    if (phase_ == Phase::baseline) return give_up(cause);
    dropped_a_trial_ = true;
    job_.events.push_back(notice(
        cause + (phase_ == Phase::race ? ". Its race is skipped" : ". The trial is dropped")));
  }

  bool move_on() override {
    if (phase_ == Phase::baseline && queue_.empty()) phase_ = Phase::search;
    if (phase_ == Phase::search && search_is_over_) begin_race();
    return phase_ == Phase::race && queue_.empty() && !has_recipe_out();
  }

  // From 0 to 1, by whichever will end the search first.
  double progress() {
    const double by_time = job_.budget.search_share(slot_, job_.elapsed());
    if (job_.request.trials > 0) return std::max(by_time, 1.0 * trials() / job_.request.trials);
    if (!is_greedy(job_.request.search.strategy)) return by_time;
    stall_.note(trials(), by_time, best_ms());
    return std::max(by_time, stall_.fraction(kernel()->least_ms(job_.roofline)));
  }

  // Sizes the next batch, and has the queue topped up for it. Returns false if there is to be none.
  bool begin_round(size_t workers) {
    const double fraction = progress();
    Budget::Allowance allowance =
        job_.budget.search_batch(slot_, job_.elapsed(), best_ms(), job_.on_gpu);
    const bool has_time = fraction < 1 && allowance.trials > 0;
    const size_t unleased = queue_.unleased();
    const size_t leased = queue_.size() - unleased;
    if (job_.request.trials > 0) {
      const int64_t left = std::max<int64_t>(0, job_.request.trials - trials());
      const int64_t share = ceil_div(left, static_cast<int64_t>(workers));
      allowance.trials =
          std::min<size_t>(allowance.trials, std::clamp<int64_t>(left - leased, 0, share));
    }
    if (!has_time || allowance.trials == 0 || (exhausted_ && unleased == 0)) {
      // Trials that are out may yet come back unmeasured.
      search_is_over_ = !has_time || leased == 0;
      return false;
    }
    if (unleased < allowance.trials && !exhausted_) {
      prepare(tuning_.propose(allowance.trials - unleased, fraction));
    }
    round_ = allowance;
    return true;
  }

  // Prepares the largest race that fits, if any does.
  void begin_race() {
    space_used_up_ = exhausted_ && queue_.empty() && !dropped_a_trial_;
    phase_ = Phase::race;
    queue_.clear();
    if (!given_up_for_.empty()) return;
    // Beside the compiles of source, a wider race costs little.
    const int64_t scale = kernel()->source() != nullptr ? 2 : 1;
    const size_t wanted =
        scale * std::clamp(trials() / kTrialsPerChallenger, kFewestChallengers, kMostChallengers);
    for (size_t challengers = wanted; challengers > 0; --challengers) {
      Recipe race;
      std::vector<double> times_ms;
      for (const Score& finalist : tuning_.finalists(challengers)) {
        race.given.push_back(finalist.candidate);
        times_ms.push_back(finalist.time_ms);
      }
      if (times_ms.size() < 2) return;
      if (const std::optional<double> seconds = job_.budget.race(slot_, job_.elapsed(), times_ms)) {
        race_seconds_ = *seconds;
        return prepare(std::move(race));
      }
    }
  }

  KernelTuning tuning_;
  size_t slot_;
  Stall stall_;
  std::optional<Budget::Allowance> round_;  // Of the batch that is being prepared.
  bool has_slice_ = false;
  bool exhausted_ = false;
  bool search_is_over_ = false;
  bool space_used_up_ = false;
  bool dropped_a_trial_ = false;
};

}  // namespace

std::unique_ptr<Task> make_search_task(JobContext& job, const Tunable& kernel, KernelSearch search,
                                       bool narrowed, Effort granted, size_t slot) {
  return std::make_unique<SearchTask>(job, kernel, std::move(search), narrowed, granted, slot);
}

}  // namespace kerntune
