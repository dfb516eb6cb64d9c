#include "tuner/source/solver.h"

#include <fmt/format.h>

#include <set>

#include "tests/catch.h"
#include "tests/unit/source/problems.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {
namespace {

Problem problem_over(int parameters, const std::string& values, const std::string& condition) {
  Problem problem;
  problem.parameters().clear();
  for (int i = 0; i < parameters; ++i) {
    problem.parameters().push_back({{"Name", fmt::format("p{}", i)}, {"Values", values}});
  }
  problem.conditions()[0]["Expression"] = condition;
  problem.kernel().update({{"GlobalSize", {{"X", 1}}}, {"LocalSize", {{"X", 1}}}});
  return problem;
}

std::string random_condition(Random& random, int depth) {
  constexpr std::array kOperators{"+",  "-",  "*",  "/", "//", "%",   "<",
                                  "<=", "==", "!=", ">", ">=", "and", "or"};
  if (depth == 0) {
    return random.chance(0.7) ? fmt::format("p{}", random.below(3))
                              : std::to_string(random.between(-2, 6));
  }
  std::string text = random.chance(0.1) ? "(not " : "(";
  text += random_condition(random, random.below(depth));
  do {
    text += fmt::format(" {} ", random.pick(kOperators));
    text += random_condition(random, random.below(depth));
  } while (random.chance(0.4));
  return text + ")";
}

TEST_CASE("the solver lists exactly the configurations that meet random conditions") {
  Random random(1);
  size_t partly_met = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string condition = random_condition(random, 3);
    const char* values = round % 3 == 0   ? "[-3, 0, 0.1, 2]"
                         : round % 3 == 1 ? "[4, 1, 3, 7]"
                                          : "[0, 1, 2, 6]";
    CAPTURE(condition, values);
    const SourceKernel kernel = problem_over(3, values, condition).read();
    const Solver solver(kernel);
    std::set<Configuration> expected;
    for (int i = 0; i < 64; ++i) {
      if (const Configuration one{i % 4, i / 4 % 4, i / 16}; solver.admits(one))
        expected.insert(one);
    }
    std::vector<Configuration> listed;
    while (auto next = solver.after(listed.empty() ? nullptr : &listed.back(), 1'000'000))
      listed.push_back(*next);
    REQUIRE(listed.size() == expected.size());
    REQUIRE(std::set(listed.begin(), listed.end()) == expected);
    const std::optional<Configuration> drawn = solver.draw(random, 1'000'000);
    REQUIRE((drawn ? expected.contains(*drawn) : expected.empty()));
    partly_met += expected.size() % 64 != 0 ? 1 : 0;
  }
  CHECK(partly_met > 500);
}

TEST_CASE("every strategy uses up a space of 10^9 points whose few legal ones lie far apart") {
  const auto [condition, legal] = GENERATE(table<std::string, size_t>({
      {"p0 + p1 + p2 + p3 + p4 + p5 + p6 + p7 + p8 == 88", 45},
      {"p0 > p1 > p2 > p3 > p4 > p5 > p6 > p7 > p8", 10},
      {"p0 * p1 * p2 * p3 * p4 * p5 * p6 * p7 * p8 == 7", 9},
  }));
  const std::string strategy =
      GENERATE("guided", "exhaustive", "random", "evolution", "anneal", "beam");
  CAPTURE(condition, strategy);
  KernelSearch search(problem_over(9, "range(1, 11)", condition).tunable(),
                      generic_gpu("opencl").value(), {strategy});
  std::set<std::string> asked;
  while (const std::optional<Candidate> candidate = search.ask()) {
    REQUIRE(asked.insert(candidate->schedule).second);
    search.tell(*candidate, {.time_ms = 1.0 + asked.size() % 3});
  }
  CHECK(asked.size() == legal);
}

TEST_CASE("the search for a launch that fits counts the launch's own steps") {
  Problem problem = problem_over(3, "range(100)", "True");
  problem.kernel()["LocalSize"]["X"] = "sum(range(30000 + p0)) // 0";
  CHECK_THROWS_WITH(problem.tunable()->candidates(generic_gpu("opencl").value(), {}),
                    Catch::Contains("division by zero"));
}

TEST_CASE("another kernel's configuration is adapted by its values, not their ranks") {
  const Target target = generic_gpu("opencl").value();
  const Candidate other =
      problem_over(1, "['a', 'c']", "True").tunable()->checked(target, {"p0=c"});
  CHECK(problem_over(1, "['a', 'b', 'c']", "True").tunable()->adapted(target, other).schedule ==
        "p0=c");
}

TEST_CASE("a space holds only what the device can launch, and --space narrows it") {
  Problem problem;
  problem.parameters()[0]["Values"] = "[0, 64, 4096]";
  problem.conditions().clear();
  KernelSearch search(problem.tunable(), generic_gpu("opencl").value(),
                      {.strategy = "exhaustive", .space = {{"TILE", {3, 9}}}});
  CHECK(search.ask().value().schedule == "WG=64 TILE=3");
  CHECK_FALSE(search.ask());
}

}  // namespace
}  // namespace kerntune::testing
