// Draws legal points nearly uniformly.
#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

constexpr int kStepsPerKnob = 4;
constexpr int kMostWalks = 20;

class RandomWalk : public Strategy {
 public:
  RandomWalk(const Space& space, uint64_t seed) : Strategy(space, seed), point_(space.starts[0]) {}

  std::optional<Point> ask() override {
    for (int walk = 0; walk < kMostWalks; ++walk) {
      point_ = moves().walk(point_, kStepsPerKnob * moves().free_knobs().size());
      if (claim(point_)) return point_;
    }
    return claim_next_in_order();
  }

 private:
  Point point_;
};

}  // namespace

std::unique_ptr<Strategy> make_random(const Space& space, uint64_t seed) {
  return std::make_unique<RandomWalk>(space, seed);
}

}  // namespace kerntune
