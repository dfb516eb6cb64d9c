// Measures the space's starts, then breeds from the fastest points so far.
#include <algorithm>
#include <map>

#include "tuner/base/random.h"
#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

constexpr size_t kPopulation = 8;
constexpr int kMostBreedings = 500;
constexpr double kNextParentChance = 0.35;
constexpr double kCrossoverChance = 0.2;
constexpr double kFurtherMutationChance = 0.45;
constexpr double kJumpChance = 0.25;

class Evolution : public Strategy {
 public:
  Evolution(const Space& space, uint64_t seed) : Strategy(space), random_(seed) {}

  std::optional<Point> ask() override {
    while (next_start_ < space().starts.size()) {
      const Point& start = space().starts[next_start_++];
      if (claim(start)) return start;
    }
    for (int attempt = 0; attempt < kMostBreedings && !free_knobs().empty(); ++attempt) {
      Point child = breed();
      if (claim(child)) return child;
    }
    return claim_next_in_order();
  }

 private:
  void learn(const Point& point, double time_ms) override {
    population_.emplace(time_ms, point);
    if (population_.size() > kPopulation) population_.erase(std::prev(population_.end()));
  }

  const Point& choose_parent() {
    if (population_.empty()) return random_.pick(space().starts);
    auto parent = population_.begin();
    while (std::next(parent) != population_.end() && random_.chance(kNextParentChance)) ++parent;
    return parent->second;
  }

  // Mostly a step to a neighbouring value, since values are ordered and times change smoothly.
  void mutate(Point& point) {
    const int knob = random_.pick(free_knobs());
    const int last = static_cast<int>(space().knobs[knob].values.size()) - 1;
    const int step = random_.chance(0.5) ? 1 : -1;
    point[knob] = random_.chance(kJumpChance)
                      ? random_.between(0, last)
                      : std::clamp<int>(point[knob] + step * random_.between(1, 2), 0, last);
  }

  Point breed() {
    Point child = choose_parent();
    if (random_.chance(kCrossoverChance)) {
      const Point& other = choose_parent();
      for (int knob : free_knobs()) {
        if (random_.chance(0.5)) child[knob] = other[knob];
      }
      return child;
    }
    do {
      mutate(child);
    } while (random_.chance(kFurtherMutationChance));
    return child;
  }

  Random random_;
  size_t next_start_ = 0;
  std::multimap<double, Point> population_;  // By time.
};

}  // namespace

std::unique_ptr<Strategy> make_evolution(const Space& space, uint64_t seed) {
  return std::make_unique<Evolution>(space, seed);
}

}  // namespace kerntune
