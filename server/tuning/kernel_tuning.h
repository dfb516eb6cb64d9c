#pragma once

#include <optional>
#include <string>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"
#include "server/tuning/standings.h"
#include "server/tuning/trial_queue.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {

struct Measured {
  Contender contender;
  Measurement measurement;
};

// The tuning of one kernel on one target within one job: what to measure, and what the results
// mean for the store. It knows nothing of time or workers. The kernel and the store must outlive
// it. Any method may throw DatabaseError, after which the object must not be used.
class KernelTuning {
 public:
  // Throws InputError as KernelSearch does. Reads nothing yet.
  KernelTuning(Store& store, const Tunable& kernel, const Target& target,
               const SearchOptions& options);

  const Tunable& kernel() const { return kernel_; }
  const CacheKey& key() const { return key_; }
  const std::string& space_key() const { return space_key_; }

  // Reads what is stored, and decides whether that answers the request. Call it first. A resumed
  // job gives the time when it was first accepted, and what was stored from then on counts as its
  // own.
  void load(Effort granted, bool retune, int64_t resumed_since);
  // In place of load(), to check and time the stored winner again. With none, it counts as cached.
  void load_to_verify();
  bool cached() const { return cached_; }

  // Files the kernel in the store, and returns what is measured whatever the time limit: the
  // baseline, and whatever else it takes to have an answer. To verify, they are to be raced.
  std::vector<Contender> open();
  // Up to `count` new candidates. `progress` is as Strategy::set_progress() takes it.
  std::vector<Contender> propose(size_t count, double progress);
  // Whether propose() has run out of candidates.
  bool exhausted() const { return exhausted_; }
  // Commits results that were timed alone, with any change of winner that they bring.
  void record(const std::vector<Measured>& results);

  // Who should race: at most `challengers` of the fastest, the title's holders and the baseline.
  std::vector<Score> finalists(size_t challengers);
  std::vector<Contender> build(const std::vector<Score>& scores) const;
  // The baseline's code, unless it failed.
  std::optional<Program> reference();
  // A worker compares whatever is faster with reference(), so no slower result may become the
  // winner.
  double time_to_beat();
  void record_race(const std::vector<Measured>& results);

  // The kernel cannot be measured. It keeps any best so far, but does not count as tuned.
  void give_up(std::string cause) { given_up_for_ = std::move(cause); }
  bool given_up() const { return !given_up_for_.empty(); }

  // Commits what this job did, so that later ones can tell whether the kernel is tuned.
  void conclude(SearchEnding ending, double seconds);
  // The best so far, for this kernel or an equal one under other names.
  KernelResult result(const Tunable& named, int index);

  int64_t trials() const { return trials_; }
  std::optional<Score> best_in_space() const;
  // These two are 0 while there is no good result.
  double best_ms() const;
  double baseline_ms() const;

 private:
  bool in_space(const Candidate& candidate) const;
  bool has_failed(const Candidate& candidate) const;
  Score score_of(const Standing& standing) const;
  void load_trials(bool retune, int64_t resumed_since);
  void record_verification(const std::vector<Measured>& results);
  void set_verified(KernelResult& result, const Tunable& named) const;
  void add_generated(const std::vector<Candidate>& candidates, std::vector<Contender>& batch);
  void add_trial(const Measured& result, bool raced);
  void replace_faulty_winner();
  std::string why_failed() const;

  Store& store_;
  const Tunable& kernel_;
  Target target_;
  CacheKey key_;
  KernelSearch search_;
  std::string space_key_;
  bool narrowed_;  // By a space or a forced schedule, so it reports its own best.
  Effort granted_;
  bool cached_ = false;
  bool verifying_ = false;
  std::optional<Measurement> verified_;
  bool reopened_ = false;

  Candidate baseline_;
  std::optional<Program> baseline_program_;
  std::optional<Winner> incumbent_;  // The winner when the job began.
  Standings standings_;
  // Telling may train a model, so it waits until the worker is idle.
  std::vector<const Standing*> untold_;
  std::optional<Score> settled_;  // The space's best by a race, or by an earlier job.
  int64_t trials_ = 0;
  bool primed_ = false;
  bool exhausted_ = false;
  std::string given_up_for_;
};

}  // namespace kerntune
