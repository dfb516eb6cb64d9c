#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "tuner/schedule/space.h"

namespace kerntune {

// Chooses the points of a Space to measure. Results may come back in any order, or never.
class Strategy {
 public:
  // `space` must outlive the strategy.
  explicit Strategy(const Space& space);
  virtual ~Strategy() = default;

  // A legal point that stands for nothing asked for or told before. Empty if it finds none.
  virtual std::optional<Point> ask() = 0;
  // `time_ms` is empty for a failure. The point need not have been asked for.
  void tell(const Point& point, std::optional<double> time_ms);
  // Keeps ask() from giving any point with this identity.
  void exclude(const std::string& identity) { seen_.insert(identity); }

 protected:
  virtual void learn(const Point& /*point*/, double /*time_ms*/) {}

  const Space& space() const { return space_; }
  // The knobs that have more than one value.
  const std::vector<int>& free_knobs() const { return free_knobs_; }
  // Whether the point is legal and new. If so, it is not new from then on.
  bool claim(const Point& point);
  // Claims the closest new point to the first start, changing as few knobs as possible. Strategies
  // that guess fall back on it, so that they too use up a small space.
  std::optional<Point> claim_next_in_order();

 private:
  bool advance();

  const Space& space_;
  std::vector<int> free_knobs_;
  std::unordered_set<std::string> seen_;
  // The sweep's place: which free knobs differ from the start, and how many values on each is.
  std::vector<int> changed_;
  std::vector<int> steps_;
  bool swept_ = false;
};

// The first is the default.
std::vector<std::string_view> strategy_names();
// An empty name gives the default. Throws InputError for an unknown one.
std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space, uint64_t seed);

std::unique_ptr<Strategy> make_evolution(const Space& space, uint64_t seed);
std::unique_ptr<Strategy> make_random(const Space& space, uint64_t seed);

}  // namespace kerntune
