#include "tuner/search/strategy.h"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

// A tiny kernel has millions of points for a few hundred schedules. After this many in a row that
// give nothing new, the space counts as used up.
constexpr int kMostBarrenPoints = 100'000;

class Exhaustive : public Strategy {
 public:
  using Strategy::Strategy;
  std::optional<Point> ask() override { return claim_next_in_order(); }
};

std::unique_ptr<Strategy> make_exhaustive(const Space& space, uint64_t /*seed*/) {
  return std::make_unique<Exhaustive>(space);
}

struct Entry {
  std::string_view name;
  std::unique_ptr<Strategy> (*make)(const Space&, uint64_t);
};

constexpr std::array kStrategies{
    Entry{"evolution", make_evolution},
    Entry{"random", make_random},
    Entry{"exhaustive", make_exhaustive},
};

std::vector<int> knobs_with_a_choice(const Space& space) {
  std::vector<int> knobs;
  for (int knob = 0; knob < std::ssize(space.knobs); ++knob) {
    if (space.knobs[knob].values.size() > 1) knobs.push_back(knob);
  }
  return knobs;
}

}  // namespace

Strategy::Strategy(const Space& space) : space_(space), free_knobs_(knobs_with_a_choice(space)) {}

void Strategy::tell(const Point& point, std::optional<double> time_ms) {
  claim(point);
  if (time_ms) learn(point, *time_ms);
}

bool Strategy::claim(const Point& point) {
  const std::optional<std::string> identity = space_.identify(point);
  return identity && seen_.insert(*identity).second;
}

// Counts through the values of the changed knobs, then through the sets of that many knobs, then
// takes one knob more.
bool Strategy::advance() {
  const int count = static_cast<int>(changed_.size());
  const int knobs = static_cast<int>(free_knobs_.size());
  for (int i = 0; i < count; ++i) {
    if (++steps_[i] < std::ssize(space_.knobs[free_knobs_[changed_[i]]].values)) return true;
    steps_[i] = 1;
  }
  for (int i = count - 1; i >= 0; --i) {
    if (changed_[i] == knobs - count + i) continue;
    std::iota(changed_.begin() + i, changed_.end(), changed_[i] + 1);
    return true;
  }
  changed_.resize(count + 1);
  std::iota(changed_.begin(), changed_.end(), 0);
  steps_.push_back(1);
  return count < knobs;
}

std::optional<Point> Strategy::claim_next_in_order() {
  for (int barren = 0; !swept_ && barren < kMostBarrenPoints; ++barren) {
    Point point = space_.starts[0];
    for (size_t i = 0; i < changed_.size(); ++i) {
      const int knob = free_knobs_[changed_[i]];
      point[knob] = (point[knob] + steps_[i]) % static_cast<int>(space_.knobs[knob].values.size());
    }
    swept_ = !advance();
    if (claim(point)) return point;
  }
  swept_ = true;
  return std::nullopt;
}

std::vector<std::string_view> strategy_names() {
  std::vector<std::string_view> names;
  names.reserve(kStrategies.size());
  for (const Entry& entry : kStrategies) names.push_back(entry.name);
  return names;
}

std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space, uint64_t seed) {
  for (const Entry& entry : kStrategies) {
    if (name.empty() || name == entry.name) return entry.make(space, seed);
  }
  throw InputError(fmt::format("unknown strategy '{}'; the strategies are: {}", name,
                               fmt::join(strategy_names(), ", ")));
}

}  // namespace kerntune
