// Measures the starts, then breeds from the fastest points so far.
#include <map>

#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

constexpr size_t kPopulation = 8;
constexpr int kMostBreedings = 500;
constexpr double kNextParentChance = 0.35;
constexpr double kCrossoverChance = 0.2;

class Evolution : public Strategy {
 public:
  using Strategy::Strategy;

  std::optional<Point> ask() override {
    if (std::optional<Point> start = claim_start()) return start;
    for (int attempt = 0; attempt < kMostBreedings; ++attempt) {
      const Point& parent = choose_parent();
      Point child = moves().random().chance(kCrossoverChance)
                        ? moves().cross(parent, choose_parent())
                        : moves().mutate(parent);
      if (claim(child)) return child;
    }
    return claim_next_in_order();
  }

 private:
  void learn(const Point& point, std::optional<double> time_ms) override {
    if (time_ms) population_.emplace(*time_ms, point);
    if (population_.size() > kPopulation) population_.erase(std::prev(population_.end()));
  }

  const Point& choose_parent() {
    Random& random = moves().random();
    if (population_.empty()) return random.pick(space().starts);
    auto parent = population_.begin();
    while (std::next(parent) != population_.end() && random.chance(kNextParentChance)) ++parent;
    return parent->second;
  }

  std::multimap<double, Point> population_;  // By time.
};

}  // namespace

std::unique_ptr<Strategy> make_evolution(const Space& space, uint64_t seed) {
  return std::make_unique<Evolution>(space, seed);
}

}  // namespace kerntune
