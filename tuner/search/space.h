// A search looks for the fastest point of a Space: discrete knobs, a test of which points are
// valid, and an estimate of each. A Strategy proposes points and is told their measured times.
// Nothing in this folder knows of tensors, schedules or devices.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/base/random.h"
#include "tuner/search/knobs.h"

namespace kerntune {

// For each knob, a position in its values.
using Point = std::vector<int>;

// What can be said of a point without measuring it.
struct Estimate {
  std::vector<float> features;  // As many at each point. A difference of 1 is a large one.
  double cost = 0;              // A rough guess at its time, in any unit. Positive.
};

// All that a strategy knows: discrete knobs and a legality test, and nothing of tensors.
struct Space {
  std::vector<Knob> knobs;
  // What a point stands for, or empty if it is illegal. Several points may stand for one thing.
  std::function<std::optional<std::string>(const Point&)> identify;
  std::vector<Point> starts;  // Legal and promising, best first. Never empty.
  // Of a legal point. A space need not offer it.
  std::function<Estimate(const Point&)> estimate{};
  // A space whose legal points lie far apart offers these two. The first gives any legal point, and
  // may fail. The second gives them all in turn, from a null one on, and then nothing.
  std::function<std::optional<Point>(Random&)> draw{};
  std::function<std::optional<Point>(const Point*)> after{};
};

// The position of the knob's value that is closest to `wanted`.
int closest_value(const Knob& knob, int64_t wanted);
// The point with the closest values, which may be illegal. A knob that `values` lacks is as at the
// first start.
Point nearest_point(const Space& space, const KnobValues& values);

}  // namespace kerntune
