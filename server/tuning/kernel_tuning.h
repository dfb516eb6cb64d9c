#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/tuner_types.h"
#include "server/tuning/standings.h"

namespace kerntune {

// The tuning of one kernel on one target within one job: what to measure, and what the results
// mean for the store. It knows nothing of time or workers. The store must outlive it. Any method
// may throw DatabaseError, after which the object must not be used.
class KernelTuning {
 public:
  // A search that is `narrowed`, by a space or a forced schedule, reports its own best.
  KernelTuning(Store& store, const Tunable& kernel, const Target& target, KernelSearch search,
               bool narrowed);
  KernelTuning(const KernelTuning&) = delete;
  KernelTuning& operator=(const KernelTuning&) = delete;

  // Reads what is stored, and returns whether that answers the request. Call it first. What was
  // stored from `resumed_since` on counts as this job's own.
  bool load(Effort granted, bool retune, int64_t resumed_since);

  // Files the kernel in the store, and asks for what is measured whatever the time limit: the
  // baseline, and whatever else it takes to have an answer.
  Recipe open();
  // Asks for up to `count` new candidates.
  Recipe propose(size_t count, double progress);
  // Takes what either recipe gave, and returns what is to be measured.
  std::vector<Contender> take(Prepared prepared);
  // Commits results that were timed alone, with any change of winner that they bring.
  void record(const std::vector<Measured>& results);

  // Who should race: at most `challengers` of the fastest, the title's holders and the baseline.
  std::vector<Score> finalists(size_t challengers);
  // The baseline's code, unless it failed.
  std::optional<Program> reference() const;
  // A worker compares whatever is faster with reference(), so no slower result may become the
  // winner.
  double time_to_beat();
  void record_race(const std::vector<Measured>& results);

  // Commits what this job did, so that later ones can tell whether the kernel is tuned.
  void conclude(SearchEnding ending, double seconds);
  // The best so far, for this kernel or an equal one under other names.
  KernelResult result(const Tunable& named, int index, const std::string& given_up_for);
  // What the author of source should hear of its trials.
  std::vector<std::string> remarks() const;

  const CacheKey& key() const { return key_; }
  int64_t trials() const { return trials_; }
  // These two are 0 while there is no good result.
  double best_ms() const;
  double baseline_ms() const { return standings_.baseline_ms(); }

 private:
  std::optional<Score> best_in_space() const;
  void load_trials(bool retune, int64_t resumed_since);
  void adopt_trials();
  void add_trial(const Measured& result);
  std::string why_failed() const;

  Store& store_;
  Tunable kernel_;
  Target target_;
  std::shared_ptr<KernelSearch> search_;
  bool narrowed_;
  Standings standings_;
  const CacheKey& key_ = standings_.key();
  const Candidate& baseline_ = standings_.baseline();

  Effort granted_;
  bool retune_ = false;
  bool cached_ = false;
  std::optional<Program> baseline_program_;
  std::optional<Winner> incumbent_;  // The winner when the job began.
  // Telling may train a model, so it waits until the worker is idle.
  std::vector<const Standing*> untold_;
  std::optional<Score> settled_;  // The space's best by a race, or by an earlier job.
  int64_t trials_ = 0;
  bool primed_ = false;
};

}  // namespace kerntune
