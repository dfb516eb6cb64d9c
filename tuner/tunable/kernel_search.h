#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tuner/search/measurement.h"
#include "tuner/search/strategy.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// The search for one kernel's best candidate on one target: a Strategy that speaks of candidates
// in place of points. The const methods may run beside any other.
class KernelSearch {
 public:
  // Throws InputError for an unknown strategy, and as TunableKind::candidates() does. Takes a few
  // milliseconds.
  KernelSearch(const Tunable& kernel, const Target& target, const SearchOptions& options);

  // Identifies the set of schedules searched, blind to names, strategy and seed.
  std::string space_key() const;
  Candidate baseline() const { return candidates_->baseline; }
  // Whether the candidate, from this search or an earlier one, is a point of this space.
  bool contains(const Candidate& candidate) const;

  // These two are as Strategy's. Knobs are positional.
  void prime(const std::vector<PastSearch>& searches);
  void set_progress(double fraction) { strategy_->set_progress(fraction); }
  // A candidate that has been neither asked for nor told. Empty once the space is used up.
  std::optional<Candidate> ask();
  // Takes results in any order, also the baseline's and those of stored trials.
  void tell(const Candidate& candidate, const Measurement& measurement);

 private:
  // The point that gives the candidate's schedule, if its knob values lead to one.
  std::optional<Point> point_of(const Candidate& candidate) const;

  std::unique_ptr<const CandidateSpace> candidates_;  // The strategy refers to it.
  std::unique_ptr<Strategy> strategy_;
  std::vector<Candidate> rivals_;  // Those that have been neither asked for nor told.
  bool forced_is_taken_ = false;
};

}  // namespace kerntune
