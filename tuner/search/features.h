// Turns points into the numbers that a cost model learns from.
#pragma once

#include <vector>

#include "tuner/search/space.h"

namespace kerntune {

// What models predict, where 1 is the best. The root keeps slow points apart, so that they too
// teach.
double speed_of(double time_ms, double best_ms);

struct Features {
  // Points that are close in these have similar times, and a difference of 1 is a large one.
  std::vector<float> smooth;
  // Of any scale. Only trees use them.
  std::vector<float> rough;
  // Guesses at the speed that need no measurement, where 1 is about the best.
  std::vector<float> hints;
};

// The space must outlive it.
class Describer {
 public:
  explicit Describer(const Space& space);

  // The point must be legal. All have as many features of each kind.
  Features describe(const Point& point) const;

 private:
  void add_knobs(const Point& point, std::vector<float>& features) const;

  const Space& space_;
  std::vector<int> free_knobs_;
  std::vector<int> mixed_sizes_;  // The knobs that have powers of two among others.
  double start_cost_ = 0;
};

}  // namespace kerntune
