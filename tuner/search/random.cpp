// Nearly all points of a schedule space are illegal, so independent draws would rarely hit one. A
// walk that redraws one knob at a time, and stays put on an illegal result, tends to the same
// uniform choice among the legal points.
#include "tuner/base/random.h"

#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

constexpr int kStepsPerKnob = 4;
constexpr int kMostWalks = 20;

class RandomWalk : public Strategy {
 public:
  RandomWalk(const Space& space, uint64_t seed)
      : Strategy(space), random_(seed), point_(space.starts[0]) {}

  std::optional<Point> ask() override {
    for (int walk = 0; walk < kMostWalks; ++walk) {
      for (size_t step = 0; step < kStepsPerKnob * free_knobs().size(); ++step) {
        const int knob = random_.pick(free_knobs());
        const int before = point_[knob];
        point_[knob] = random_.below(std::ssize(space().knobs[knob].values));
        if (point_[knob] != before && !space().identify(point_)) point_[knob] = before;
      }
      if (claim(point_)) return point_;
    }
    return claim_next_in_order();
  }

 private:
  Random random_;
  Point point_;
};

}  // namespace

std::unique_ptr<Strategy> make_random(const Space& space, uint64_t seed) {
  return std::make_unique<RandomWalk>(space, seed);
}

}  // namespace kerntune
