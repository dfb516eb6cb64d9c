// Strategies on made-up spaces, whose times are formulas.
#include "tuner/search/strategy.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tests/catch.h"
#include "tuner/search/recorded_space.h"

namespace kerntune {
namespace {

// `count` knobs from 0 to `size` - 1. A point whose values sum to a multiple of 5 is illegal.
Space grid(int count, int size) {
  Space space{.starts = {Point(count)}};
  space.starts[0][0] = 1;
  for (int knob = 0; knob < count; ++knob) {
    space.knobs.push_back({std::string(1, 'a' + knob), std::vector<int64_t>(size)});
    std::iota(space.knobs.back().values.begin(), space.knobs.back().values.end(), 0);
  }
  space.identify = [](const Point& point) -> std::optional<std::string> {
    if (std::reduce(point.begin(), point.end()) % 5 == 0) return std::nullopt;
    return std::string(point.begin(), point.end());
  };
  return space;
}

// 6,561 points, of which the fastest takes 1 ms and has every knob at `centre`. Those whose first
// knob is below `failing` fail.
PastSearch bowl(int centre, int failing = 0) {
  PastSearch trials(9 * 9 * 9 * 9);
  for (int i = 0; i < std::ssize(trials); ++i) {
    double time_ms = 1;
    int rest = i;
    for (const char* knob : {"a", "b", "c", "d"}) {
      trials[i].config[knob] = rest % 9;
      time_ms += 0.3 * std::abs(rest % 9 - centre);
      rest /= 9;
    }
    if (i % 9 >= failing) trials[i].time_ms = time_ms;
  }
  return trials;
}

double mean_best_ms(const RecordedSpace& space, ReplayOptions options,
                    const std::vector<PastSearch>& priors = {}) {
  constexpr int kSeeds = 4;
  double sum = 0;
  for (options.seed = 0; options.seed < kSeeds; ++options.seed) {
    double best = INFINITY;
    for (const size_t place : space.replay(options, priors)) {
      best = std::min(best, space.trials()[place].time_ms.value_or(INFINITY));
    }
    sum += best;
  }
  return sum / kSeeds;
}

TEST_CASE("every strategy visits each legal point of a small space once") {
  const Space space = grid(3, 5);
  const size_t in_flight = GENERATE(1, 7, 1000);
  for (const std::string_view name : strategy_names()) {
    CAPTURE(name, in_flight);
    const auto strategy = make_strategy(name, space, 1);
    std::set<Point> seen;
    std::vector<Point> out;
    while (const std::optional<Point> point = strategy->ask()) {
      REQUIRE(space.identify(*point));
      REQUIRE(seen.insert(*point).second);
      out.push_back(*point);
      if (out.size() < in_flight) continue;
      // The last comes back first.
      for (; !out.empty(); out.pop_back()) {
        const Point& done = out.back();
        strategy->tell(done, done[2] == 2 ? std::nullopt : std::optional(1.0 + done[0]));
      }
    }
    CHECK(seen.size() == 100);
  }
}

TEST_CASE("every strategy goes on when all trials fail, and ends in a space of one point") {
  for (const std::string_view name : strategy_names()) {
    CAPTURE(name);
    CHECK(RecordedSpace(bowl(4, 9)).replay({name, 0, 30}, {}).size() == 30);
    CHECK(RecordedSpace({{{{"a", 1}}, 1.0}}).replay({name, 0, 30}, {bowl(4)}).size() == 1);
  }
}

TEST_CASE("a replay reaches the points of a sparse recording") {
  PastSearch diagonal(12);
  for (int i = 0; i < std::ssize(diagonal); ++i) {
    for (char knob = 'a'; knob < 'j'; ++knob) diagonal[i].config[std::string(1, knob)] = i;
    diagonal[i].time_ms = 1 + i;
  }
  const std::vector<size_t> visited = RecordedSpace(diagonal).replay({.trials = 20}, {});
  CHECK(visited.size() == 12);
  CHECK(std::set(visited.begin(), visited.end()).size() == 12);
}

TEST_CASE("strategies that follow results beat random search") {
  const RecordedSpace space(bowl(6));
  const double drawn = mean_best_ms(space, {.strategy = "random", .trials = 150});
  for (const char* name : {"beam", "beam:1", "anneal", "evolution"}) {
    CAPTURE(name);
    CHECK(mean_best_ms(space, {.strategy = name, .trials = 150}) < drawn);
  }
  CHECK(mean_best_ms(space, {.trials = 50}) == 1);
}

TEST_CASE("the default strategy still learns with 64 trials in flight") {
  CHECK(mean_best_ms(RecordedSpace(bowl(6)), {.trials = 256, .in_flight = 64}) < 1.2);
}

TEST_CASE("the default strategy learns where trials fail") {
  const RecordedSpace space(bowl(7, /*failing=*/6));
  const std::vector<size_t> visited = space.replay({.trials = 60}, {});
  const auto failed = [&](size_t place) { return !space.trials()[place].time_ms; };
  // By chance, 27 of these 40 would.
  CHECK(std::count_if(visited.begin() + 20, visited.end(), failed) < 10);
}

TEST_CASE("a similar search saves trials, and a misleading one is overcome") {
  const RecordedSpace space(bowl(6));
  CHECK(mean_best_ms(space, {.trials = 1}, {bowl(6)}) == 1);
  CHECK(mean_best_ms(space, {.trials = 15}, {bowl(5)}) < mean_best_ms(space, {.trials = 15}));
  CHECK(mean_best_ms(space, {.trials = 80}, {bowl(0)}) < 1.4);
}

TEST_CASE("a strategy learns a time only by asking for it") {
  for (const std::string_view name : strategy_names()) {
    CAPTURE(name);
    const PastSearch trials = bowl(6);
    const std::vector<size_t> visited = RecordedSpace(trials).replay({name, 3, 30}, {});
    PastSearch altered = bowl(1);
    for (const size_t place : visited) altered[place] = trials[place];
    CHECK(RecordedSpace(altered).replay({name, 3, 30}, {}) == visited);
  }
}

TEST_CASE("adapting keeps what is legal, and ignores unknown knobs") {
  const Space space = grid(3, 5);
  CHECK(adapt(space, {{"a", 2}, {"b", 99}, {"z", 1}}) == Point{2, 4, 0});
  CHECK(adapt(space, {{"a", 2}, {"b", 4}, {"c", 4}}) == Point{2, 4, 0});
}

TEST_CASE("a beam's width must be a number in range") {
  for (const char* name : {"beam:", "beam:0", "beam:x", "beam:2x", "beam:1001"}) {
    CHECK_THROWS_WITH(check_strategy(name), has_text("needs a width from 1 to 1000"));
  }
}

}  // namespace
}  // namespace kerntune
