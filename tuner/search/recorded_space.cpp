#include "tuner/search/recorded_space.h"

#include <algorithm>
#include <deque>
#include <set>
#include <string>

#include "tuner/base/lists.h"
#include "tuner/base/random.h"
#include "tuner/search/strategy.h"

namespace kerntune {

RecordedSpace::RecordedSpace(PastSearch trials) : trials_(std::move(trials)) {
  std::map<std::string, std::set<int64_t>> values;
  for (const PastTrial& trial : trials_) {
    for (const auto& [knob, value] : trial.config) values[knob].insert(value);
  }
  Space space;
  for (const auto& [knob, own] : values) space.knobs.push_back({knob, {own.begin(), own.end()}});
  for (size_t i = 0; i < trials_.size(); ++i) {
    places_.emplace(nearest_point(space, trials_[i].config), i);
  }
  knobs_ = std::move(space.knobs);
}

std::vector<size_t> RecordedSpace::replay(const ReplayOptions& options,
                                          const std::vector<PastSearch>& priors) const {
  const auto identify = [this](const Point& point) {
    const auto place = places_.find(point);
    return place == places_.end() ? std::nullopt : std::optional(std::to_string(place->second));
  };
  Random random(options.seed);
  const Space space{knobs_, identify, {random.pick(places_).first}};
  const std::unique_ptr<Strategy> strategy = make_strategy(options.strategy, space, random.next());
  strategy->prime(priors);

  // The points not yet visited, and some that are.
  auto unvisited = mapped(places_, [](const auto& place) { return &place.first; });
  random.shuffle(unvisited);

  std::vector<size_t> visited;
  std::deque<Point> in_flight;
  while (std::ssize(visited) < options.trials) {
    strategy->set_progress(std::ssize(visited) / static_cast<double>(options.trials));
    std::optional<Point> point = strategy->ask();
    // In a partial recording, a point may have no neighbour that a strategy could reach it by.
    while (!point && !unvisited.empty()) {
      if (std::ranges::count(visited, places_.at(*unvisited.back())) == 0) {
        point = *unvisited.back();
        strategy->exclude(identify(*point).value_or(""));
      }
      unvisited.pop_back();
    }
    if (!point) break;
    visited.push_back(places_.at(*point));
    in_flight.push_back(std::move(*point));
    if (std::ssize(in_flight) < options.in_flight) continue;
    strategy->tell(in_flight.front(), trials_[places_.at(in_flight.front())].time_ms);
    in_flight.pop_front();
  }
  return visited;
}

}  // namespace kerntune
