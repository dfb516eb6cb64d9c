#pragma once

#include <cstdint>

namespace kerntune {

// Tells when one kernel's search has stopped paying.
class Stall {
 public:
  // The search has had that many trials, and that share of its time.
  void note(int64_t trials, double time_share, double best_ms);
  // From 0 just after a gain to 1 when the search should end. `least_ms` is the kernel's time at
  // the roofline, or 0.
  double fraction(double least_ms) const;

 private:
  struct Mark {
    int64_t trials = 0;
    double time_share = 0;
    double best_ms = 0;
  };

  Mark last_gain_;
  Mark now_;
};

}  // namespace kerntune
