#include "tuner/search/warm_start.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kerntune {

Point adapt(const Space& space, const KnobValues& config) {
  Point wanted = nearest_point(space, config);
  if (space.identify(wanted)) return wanted;
  // Walks from a legal point towards the wanted one. A step may have to wait for another, as when
  // one tile must shrink before the next can grow, so there are two rounds.
  const auto agreement = [&](const Point& point) {
    return std::transform_reduce(point.begin(), point.end(), wanted.begin(), 0, std::plus(),
                                 std::equal_to());
  };
  Point point = std::ranges::max(space.starts, {}, agreement);
  for (size_t step = 0; step < 2 * point.size(); ++step) {
    const size_t knob = step % point.size();
    if (point[knob] == wanted[knob]) continue;
    Point moved = point;
    moved[knob] = wanted[knob];
    if (space.identify(moved)) point = std::move(moved);
  }
  return point;
}

const PastTrial* winner_of(const PastSearch& search) {
  const auto winner = std::ranges::min_element(
      search, {}, [](const PastTrial& trial) { return trial.time_ms.value_or(INFINITY); });
  return winner != search.end() && winner->time_ms ? &*winner : nullptr;
}

}  // namespace kerntune
