// Each round takes the fastest few points that have had no round yet, and measures everything that
// differs from one of them in one knob.
#include <map>

#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

class Beam : public Strategy {
 public:
  Beam(const Space& space, uint64_t seed, int width) : Strategy(space, seed), width_(width) {}

  std::optional<Point> ask() override {
    if (std::optional<Point> start = claim_start()) return start;
    while (!round_.empty() || !unexpanded_.empty()) {
      if (round_.empty()) begin_round();
      for (; !round_.empty(); round_.pop_back()) {
        if (claim(round_.back())) return round_.back();
      }
    }
    return claim_next_in_order();
  }

 private:
  void learn(const Point& point, std::optional<double> time_ms) override {
    if (time_ms) unexpanded_.emplace(*time_ms, point);
  }

  void begin_round() {
    for (int taken = 0; taken < width_ && !unexpanded_.empty(); ++taken) {
      const Point parent = std::move(unexpanded_.extract(unexpanded_.begin()).mapped());
      std::ranges::move(moves().neighbours(parent), std::back_inserter(round_));
    }
    moves().random().shuffle(round_);
  }

  int width_;
  std::multimap<double, Point> unexpanded_;  // By time.
  std::vector<Point> round_;
};

}  // namespace

std::unique_ptr<Strategy> make_beam(const Space& space, uint64_t seed, int width) {
  return std::make_unique<Beam>(space, seed, width);
}

}  // namespace kerntune
