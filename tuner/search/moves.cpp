#include "tuner/search/moves.h"

#include <algorithm>

namespace kerntune {
namespace {

constexpr double kFurtherMutationChance = 0.45;
constexpr double kJumpChance = 0.25;

}  // namespace

std::vector<int> free_knobs_of(const Space& space) {
  std::vector<int> knobs;
  for (int knob = 0; knob < std::ssize(space.knobs); ++knob) {
    if (space.knobs[knob].values.size() > 1) knobs.push_back(knob);
  }
  return knobs;
}

std::vector<Point> Moves::neighbours(const Point& point) {
  std::vector<Point> points;
  for (const int knob : free_knobs_) {
    for (int value = 0; value < count(knob); ++value) {
      if (value != point[knob]) points.emplace_back(point)[knob] = value;
    }
  }
  random_.shuffle(points);
  return points;
}

// Values are ordered, and times mostly change smoothly along them.
Point Moves::mutate(Point point) {
  if (free_knobs_.empty()) return point;
  do {
    const int knob = random_.pick(free_knobs_);
    const int last = count(knob) - 1;
    const int step = random_.chance(0.5) ? 1 : -1;
    point[knob] = random_.chance(kJumpChance)
                      ? random_.between(0, last)
                      : std::clamp<int>(point[knob] + step * random_.between(1, 2), 0, last);
  } while (random_.chance(kFurtherMutationChance));
  return point;
}

Point Moves::cross(Point point, const Point& other) {
  for (const int knob : free_knobs_) {
    if (random_.chance(0.5)) point[knob] = other[knob];
  }
  return point;
}

Point Moves::walk(Point point, size_t steps) {
  if (space_.draw && random_.chance(static_cast<double>(steps) / 2 / std::ssize(point))) {
    if (std::optional<Point> drawn = space_.draw(random_)) return *drawn;
  }
  for (size_t step = 0; step < steps && !free_knobs_.empty(); ++step) {
    const int knob = random_.pick(free_knobs_);
    const int before = point[knob];
    point[knob] = random_.below(count(knob));
    if (point[knob] != before && !space_.identify(point)) point[knob] = before;
  }
  return point;
}

}  // namespace kerntune
