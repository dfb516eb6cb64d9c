// The ways in which strategies get from one point to another.
#pragma once

#include <vector>

#include "tuner/base/random.h"
#include "tuner/search/space.h"

namespace kerntune {

// The knobs that have more than one value.
std::vector<int> free_knobs_of(const Space& space);

// Only walk() tests legality. The space must outlive it.
class Moves {
 public:
  Moves(const Space& space, uint64_t seed)
      : space_(space), free_knobs_(free_knobs_of(space)), random_(seed) {}

  Random& random() { return random_; }

  // Every point that differs in one knob, in random order.
  std::vector<Point> neighbours(const Point& point);
  // Changes one knob or a few, mostly to a nearby value.
  Point mutate(Point point);
  // Takes each knob from either parent.
  Point cross(Point point, const Point& other);
  // Redraws `steps` knobs of a legal point one at a time, and undoes each change that is illegal.
  // Nearly all points of a schedule space are illegal, so independent draws would rarely hit one;
  // a long walk tends to the same uniform choice among the legal points. If the space can draw one,
  // a long walk does that instead, and a short one sometimes.
  Point walk(Point point, size_t steps);
  const std::vector<int>& free_knobs() const { return free_knobs_; }

 private:
  int count(int knob) const { return static_cast<int>(space_.knobs[knob].values.size()); }

  const Space& space_;
  std::vector<int> free_knobs_;
  Random random_;
};

}  // namespace kerntune
