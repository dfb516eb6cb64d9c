#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/schedule/knobs.h"

namespace kerntune {

// For each knob, a position in its values.
using Point = std::vector<int>;

// All that a strategy knows: discrete knobs and a legality test, and nothing of tensors.
struct Space {
  std::vector<Knob> knobs;
  // What a point stands for, or empty if it is illegal. Several points may stand for one thing.
  std::function<std::optional<std::string>(const Point&)> identify;
  std::vector<Point> starts;  // Legal and promising, best first. Never empty.
};

}  // namespace kerntune
