#include "tuner/search/strategy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

// A tiny kernel has millions of points for a few hundred schedules. After this many in a row that
// give nothing new, the space counts as used up.
constexpr int kMostBarrenPoints = 100'000;

constexpr std::array<std::string_view, 6> kNames{"guided",    "beam",   "anneal",
                                                 "evolution", "random", "exhaustive"};
constexpr int kDefaultBeamWidth = 2;
constexpr int kWidestBeam = 1000;

class Exhaustive : public Strategy {
 public:
  using Strategy::Strategy;
  std::optional<Point> ask() override { return claim_next_in_order(); }
};

struct Choice {
  std::string_view name;
  int width = kDefaultBeamWidth;
};

Choice parse_choice(std::string_view text) {
  if (text.empty()) return {kNames.front()};
  if (std::ranges::count(kNames, text) > 0) return {text};
  constexpr std::string_view kBeam = "beam:";
  if (!text.starts_with(kBeam)) {
    throw InputError(fmt::format("unknown strategy '{}'; the strategies are: {}", text,
                                 fmt::join(kNames, ", ")));
  }
  Choice choice{"beam", 0};
  const char* end = text.data() + text.size();
  if (std::from_chars(&text.front() + kBeam.size(), end, choice.width).ptr != end ||
      choice.width < 1 || choice.width > kWidestBeam) {
    throw InputError(
        fmt::format("strategy '{}' needs a width from 1 to {}, as in beam:4", text, kWidestBeam));
  }
  return choice;
}

}  // namespace

void Strategy::tell(const Point& point, std::optional<double> time_ms) {
  const std::optional<std::string> identity = space_.identify(point);
  if (!identity) return;
  exclude(*identity);
  learn(point, time_ms);
}

void Strategy::prime(const std::vector<PastSearch>& searches) {
  for (const PastSearch& search : searches) {
    if (const PastTrial* winner = winner_of(search)) {
      past_winners_.push_back(adapt(space_, winner->config));
    }
  }
  learn_from(searches);
}

std::optional<Point> Strategy::claim_one_of(const std::vector<Point>& points, size_t& next) {
  for (; next < points.size(); ++next) {
    if (claim(points[next])) return points[next];
  }
  return std::nullopt;
}

std::optional<Point> Strategy::claim_start() {
  if (std::optional<Point> winner = claim_past_winner()) return winner;
  return claim_one_of(space_.starts, next_start_);
}

bool Strategy::claim(const Point& point) {
  const std::optional<std::string> identity = space_.identify(point);
  return identity && seen_.insert(*identity).second;
}

// Counts through the values of the changed knobs, then through the sets of that many knobs, then
// takes one knob more.
bool Strategy::advance() {
  const int count = static_cast<int>(changed_.size());
  const int knobs = static_cast<int>(moves_.free_knobs().size());
  for (int i = 0; i < count; ++i) {
    if (++steps_[i] < std::ssize(space_.knobs[moves_.free_knobs()[changed_[i]]].values))
      return true;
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
  while (space_.after && !swept_) {
    listed_ = space_.after(listed_ ? &*listed_ : nullptr);
    swept_ = !listed_;
    if (listed_ && claim(*listed_)) return listed_;
  }
  for (int barren = 0; !swept_ && barren < kMostBarrenPoints; ++barren) {
    Point point = space_.starts[0];
    for (size_t i = 0; i < changed_.size(); ++i) {
      const int knob = moves_.free_knobs()[changed_[i]];
      point[knob] = (point[knob] + steps_[i]) % static_cast<int>(space_.knobs[knob].values.size());
    }
    swept_ = !advance();
    if (claim(point)) return point;
  }
  swept_ = true;
  return std::nullopt;
}

std::vector<std::string_view> strategy_names() { return {kNames.begin(), kNames.end()}; }

void check_strategy(std::string_view name) { parse_choice(name); }

bool is_greedy(std::string_view name) { return name != "random" && name != "exhaustive"; }

std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space, uint64_t seed) {
  const Choice choice = parse_choice(name);
  if (choice.name == "guided") return make_guided(space, seed);
  if (choice.name == "beam") return make_beam(space, seed, choice.width);
  if (choice.name == "anneal") return make_anneal(space, seed);
  if (choice.name == "evolution") return make_evolution(space, seed);
  if (choice.name == "random") return make_random(space, seed);
  return std::make_unique<Exhaustive>(space, seed);
}

}  // namespace kerntune
