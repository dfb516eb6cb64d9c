#include <cmath>
#include <set>

#include "tests/catch.h"
#include "tuner/kernel/parse.h"
#include "tuner/search/kernel_search.h"

namespace kerntune {
namespace {

Kernel gemm(const std::string& axis = "i") {
  return parse_kernels(
      "kernel gemm {\n in A: f32[500, 400]\n in B: f32[400, 300]\n out C: f32[500, 300]\n C[" +
      axis + ", j] = sum(k < 400: A[" + axis + ", k] * B[k, j])\n}")[0];
}

Target avx2() {
  Target target = generic_cpu("avx2").value_or(Target{});
  target.threads = 2;
  return target;
}

// `count` knobs from 0 to `size` - 1. A point whose values sum to a multiple of 5 is illegal.
Space grid(int count, int size) {
  Space space{.starts = {Point(count)}};
  space.starts[0][0] = 1;
  space.knobs.resize(count);
  for (Knob& knob : space.knobs) {
    for (int value = 0; value < size; ++value) knob.values.push_back(value);
  }
  space.identify = [](const Point& point) -> std::optional<std::string> {
    int sum = 0;
    for (int value : point) sum += value;
    if (sum % 5 == 0) return std::nullopt;
    return std::string(point.begin(), point.end());
  };
  return space;
}

TEST_CASE("every strategy visits each legal point of a small space once") {
  const Space space = grid(3, 5);
  for (std::string_view name : strategy_names()) {
    INFO(name);
    const auto strategy = make_strategy(name, space, 1);
    std::set<Point> seen;
    while (const std::optional<Point> point = strategy->ask()) {
      REQUIRE(space.identify(*point));
      REQUIRE(seen.insert(*point).second);
      strategy->tell(*point,
                     point->back() == 2 ? std::nullopt : std::optional(1.0 + point->front()));
    }
    CHECK(seen.size() == 100);
  }
}

TEST_CASE("evolution gets closer to a smooth optimum than random search") {
  const Space space = grid(6, 12);
  const auto best_after_150 = [&](std::string_view name, uint64_t seed) {
    const auto strategy = make_strategy(name, space, seed);
    double best = INFINITY;
    for (int trial = 0; trial < 150; ++trial) {
      const Point point = strategy->ask().value_or(Point{});
      double time = 1;
      for (int value : point) time += std::abs(value - 7);
      strategy->tell(point, time);
      best = std::min(best, time);
    }
    return best;
  };
  double evolved = 0;
  double drawn = 0;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    evolved += best_after_150("evolution", seed);
    drawn += best_after_150("random", seed);
  }
  CHECK(evolved < drawn);
}

TEST_CASE("a seed fixes the order of candidates") {
  const auto first_ten = [](uint64_t seed) {
    KernelSearch search(gemm(), avx2(), {.strategy = "random", .seed = seed});
    std::string all;
    for (int i = 0; i < 10; ++i) all += search.ask().value_or(Candidate{}).schedule;
    return all;
  };
  CHECK(first_ten(3) == first_ten(3));
  CHECK(first_ten(3) != first_ten(4));
}

TEST_CASE("candidates keep to a narrowed space, even against the heuristic") {
  const Kernel kernel = gemm();
  KernelSearch search(
      kernel, avx2(),
      {.space = {{"vector.i", {8}}, {"upcast.j", {11}}, {"group.k", {3}}, {"unroll.k", {4}}}});
  CHECK_FALSE(search.contains(search.baseline()));
  for (int trial = 0; trial < 20; ++trial) {
    const Candidate candidate = search.ask().value_or(Candidate{});
    CHECK(named_config(kernel, candidate.config).at("upcast.j") == 11);
    CHECK_THAT(named_schedule(kernel, candidate.schedule),
               has_text("i%8:vector") && has_text("j%11:upcast") && has_text("%4:unroll") &&
                   has_text(":thread"));
  }
}

TEST_CASE("a space that pins all knobs but one holds just its values") {
  const Kernel kernel = gemm();
  KnobChoices choices;
  for (const auto& [name, value] :
       named_config(kernel, KernelSearch(kernel, avx2(), {}).baseline().config)) {
    choices[name] = {value};
  }
  choices["unroll.k"] = {1, 2, 4};
  KernelSearch search(kernel, avx2(), {.strategy = "exhaustive", .space = choices});
  int count = 0;
  while (search.ask()) ++count;
  CHECK(count == 3);
}

TEST_CASE("a bad space or strategy is refused with its cause") {
  const auto start = [](const KnobChoices& space) {
    return KernelSearch(gemm(), avx2(), {.space = space});
  };
  CHECK_THROWS_WITH(start({{"local.j", {8}}}),
                    has_text("no knob 'local.j' on a cpu") && has_text("upcast.j"));
  CHECK_THROWS_WITH(start({{"upcast.i", {0}}}), has_text("takes values from 1"));
  CHECK_THROWS_WITH(start({{"upcast.i", {}}}), has_text("has no values"));
  CHECK_THROWS_WITH(start({{"vector.j", {6}}}), has_text("powers of two"));
  CHECK_THROWS_WITH(start({{"vector.j", {8}}, {"vector.k", {8}}}), has_text("at most one vector"));
  CHECK_THROWS_WITH(KernelSearch(gemm(), avx2(), {.strategy = "best"}),
                    has_text("evolution, random, exhaustive"));
}

TEST_CASE("a space's key is blind to names, but not to values") {
  const auto key = [](const std::string& axis, int64_t upcast) {
    return KernelSearch(gemm(axis), avx2(), {.space = {{"upcast." + axis, {upcast}}}}).space_key();
  };
  CHECK(key("i", 2) == key("row", 2));
  CHECK(key("i", 2) != key("i", 3));
}

TEST_CASE("a forced schedule is the only candidate, and is not asked for twice") {
  const Kernel kernel = gemm();
  const SearchOptions options{.schedule = "C: i/3 j/8 k i%3:upcast j%8:vector"};
  KernelSearch search(kernel, avx2(), options);
  const Candidate forced = search.ask().value_or(Candidate{});
  CHECK(named_schedule(kernel, forced.schedule) == options.schedule);
  CHECK(named_config(kernel, forced.config).at("upcast.i") == 3);
  CHECK_FALSE(search.ask());

  KernelSearch resumed(kernel, avx2(), options);
  resumed.tell(forced, {.time_ms = 1});
  CHECK_FALSE(resumed.ask());
}

TEST_CASE("the heuristic packs, tiles and threads a matrix product at each vector width") {
  for (const auto& [isa, lanes] : {std::pair("avx512", "16"), {"avx2", "8"}, {"neon", "4"}}) {
    Target target = generic_cpu(isa).value_or(Target{});
    target.threads = 4;
    CHECK_THAT(named_schedule(gemm(), KernelSearch(gemm(), target, {}).baseline().schedule),
               has_text("pack(B)") && has_text(":thread") && has_text(":upcast") &&
                   has_text(std::string("j%") + lanes + ":vector"));
  }
}

}  // namespace
}  // namespace kerntune
