#pragma once

#include <memory>
#include <span>

#include "tuner/search/rows.h"

namespace kerntune {

// A regression that also tells how unsure it is. It is smooth in `features`, whose weights it
// learns, and linear in `trends`. Targets should be of the order of 1, and a difference of 1 in a
// feature should be a large one. Its cost is cubic in the rows, so give it a few hundred at most.
class GaussianProcess {
 public:
  struct Inputs {
    Rows features;
    Rows trends;
  };

  GaussianProcess();
  ~GaussianProcess();

  // Moves the features' weights a few steps on from where the last call left them. Inputs must
  // always have the same widths.
  void adapt(const Inputs& known, std::span<const float> targets);
  // Sets the rows that the three methods below are about. Needs at least one known row.
  void predict(const Inputs& known, std::span<const float> targets, const Inputs& asked);

  float mean(size_t row) const;
  float deviation(size_t row) const;
  // Narrows the deviations as a measurement of that row would.
  void expect(size_t row);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
