#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "db/store.h"
#include "server/tuning/recipe.h"

namespace kerntune {

inline bool is_same(const Candidate& a, const Candidate& b) { return a.schedule == b.schedule; }

struct Standing {
  Candidate candidate;
  Measurement measurement;
  bool in_space = false;  // Whether it is a point of the space being searched.
  bool raced = false;
};

// The trials of one kernel on one target, in the store and in memory. Each candidate stands by its
// latest result, but a wrong one is final. Pointers stay valid, and see later results.
class Standings {
 public:
  // The store and the search must outlive it. Unless `narrowed`, any candidate is in the space.
  Standings(Store& store, Tunable kernel, Target target, const KernelSearch& search, bool narrowed);

  const CacheKey& key() const { return key_; }
  const std::string& space_key() const { return space_key_; }
  const Candidate& baseline() const { return baseline_; }

  // Reads the stored trials. Returns the schedules that a resumed job had searched itself.
  std::set<std::string> load(bool retune, int64_t resumed_since);
  void add(const Measured& result, bool raced);
  // If the stored winner has failed, gives its title to the fastest that was checked in full.
  void replace_faulty_winner();

  // Null if the schedule has no result.
  const Standing* find(const std::string& schedule) const;
  // In order of their first results.
  const std::vector<const Standing*>& all() const { return in_order_; }
  // The good results, fastest first: at most `count`, and only those in the space if so asked.
  std::vector<const Standing*> fastest(size_t count, bool in_space_only) const;
  bool in_space(const Candidate& candidate) const;
  bool has_failed(const Candidate& candidate) const;
  // Whether it is the baseline, and has no result but a good one.
  bool is_sound_baseline(const Candidate& candidate) const;
  // 0 while it has no good result.
  double baseline_ms() const;
  Score score_of(const Standing& standing) const;

 private:
  void note(const Standing& standing);

  Store& store_;
  Tunable kernel_;
  Target target_;
  const KernelSearch& search_;
  bool narrowed_;
  CacheKey key_{kernel_->key(), target_key(target_)};
  std::string space_key_ = search_.space_key();
  Candidate baseline_ = search_.baseline();
  std::map<std::string, Standing> by_schedule_;
  std::vector<const Standing*> in_order_;
};

}  // namespace kerntune
