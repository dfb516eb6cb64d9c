#include "tuner/search/space.h"

#include <algorithm>

namespace kerntune {

int closest_value(const Knob& knob, int64_t wanted) {
  const std::vector<int64_t>& values = knob.values;
  auto found = std::ranges::lower_bound(values, wanted);
  // Unsigned, since values from outside may be far enough apart to overflow.
  const auto gap = [](uint64_t low, uint64_t high) { return high - low; };
  if (found == values.end() ||
      (found != values.begin() && gap(found[-1], wanted) <= gap(wanted, *found))) {
    --found;
  }
  return static_cast<int>(found - values.begin());
}

Point nearest_point(const Space& space, const KnobValues& values) {
  Point point = space.starts.empty() ? Point(space.knobs.size()) : space.starts[0];
  for (size_t i = 0; i < point.size(); ++i) {
    const auto given = values.find(space.knobs[i].name);
    if (given != values.end()) point[i] = closest_value(space.knobs[i], given->second);
  }
  return point;
}

}  // namespace kerntune
