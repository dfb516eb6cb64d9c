#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/search/measurement.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

struct Standing {
  Candidate candidate;
  Measurement measurement;
  bool in_space = false;  // Whether it is a point of the space being searched.
  bool raced = false;
};

// The latest result of each candidate of one kernel, but a wrong one is final. Pointers stay valid,
// and see later results.
class Standings {
 public:
  void note(const Standing& standing);

  // Null if the schedule has no result.
  const Standing* find(const std::string& schedule) const;
  // In order of their first results.
  const std::vector<const Standing*>& all() const { return in_order_; }
  // The good results, fastest first: at most `count`, and only those in the space if so asked.
  std::vector<const Standing*> fastest(size_t count, bool in_space_only) const;

 private:
  std::map<std::string, Standing> by_schedule_;
  std::vector<const Standing*> in_order_;
};

}  // namespace kerntune
