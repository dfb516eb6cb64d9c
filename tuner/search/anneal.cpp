// Simulated annealing: it moves to any faster point, and to a slower one with a chance that falls
// as the budget is spent.
#include <cmath>

#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

// A point that is slower by this share is taken with a chance of about 1/e.
constexpr double kFirstTemperature = 0.2;
constexpr double kLastTemperature = 0.01;
constexpr int kMostAttempts = 500;
constexpr int kAttemptsPerMutation = 50;

class Anneal : public Strategy {
 public:
  Anneal(const Space& space, uint64_t seed) : Strategy(space, seed), current_(space.starts[0]) {}

  std::optional<Point> ask() override {
    if (std::optional<Point> start = claim_start()) return start;
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      // It reaches further once all that is near has been tried.
      Point next = current_;
      for (int step = 0; step <= attempt / kAttemptsPerMutation; ++step)
        next = moves().mutate(next);
      if (claim(next)) return next;
    }
    return claim_next_in_order();
  }

 private:
  void learn(const Point& point, std::optional<double> time_ms) override {
    if (!time_ms) return;
    const double temperature =
        kFirstTemperature * std::pow(kLastTemperature / kFirstTemperature, progress());
    if (!moves().random().chance(std::pow(current_ms_ / *time_ms, 1 / temperature))) return;
    current_ = point;
    current_ms_ = *time_ms;
  }

  Point current_;
  double current_ms_ = INFINITY;
};

}  // namespace

std::unique_ptr<Strategy> make_anneal(const Space& space, uint64_t seed) {
  return std::make_unique<Anneal>(space, seed);
}

}  // namespace kerntune
