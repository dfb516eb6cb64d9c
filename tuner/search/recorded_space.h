#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "tuner/search/warm_start.h"

namespace kerntune {

struct ReplayOptions {
  std::string_view strategy;
  uint64_t seed = 0;
  int64_t trials = 0;
  int64_t in_flight = 1;  // Trials that are asked for before the oldest one's result is told.
};

// A space whose every legal point has been measured, so that strategies can be tried with no
// device.
class RecordedSpace {
 public:
  // There must be a trial, and all must have the same knobs.
  explicit RecordedSpace(PastSearch trials);

  const PastSearch& trials() const { return trials_; }
  // The places of the trials that the strategy asks for, in order. It starts from a random one, and
  // learns a time only by asking. Throws InputError for an unknown strategy.
  std::vector<size_t> replay(const ReplayOptions& options,
                             const std::vector<PastSearch>& priors) const;

 private:
  PastSearch trials_;
  std::vector<Knob> knobs_;
  std::map<Point, size_t> places_;
};

}  // namespace kerntune
