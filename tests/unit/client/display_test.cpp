#include <algorithm>
#include <sstream>

#include "client/cli/output/progress.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "client/cli/output/verdict.h"
#include "tests/catch.h"
#include "tuner/base/figures.h"
#include "tuner/base/printable.h"

namespace kerntune::cli {
namespace {

const Workload kWorkload{.kernels = {Kernel{"a", 3, {{"N", 8}}}, Kernel{"b"}},
                         .labels = {"a[N=8]", "b"}};

KernelResult found(int index, double time_ms, double baseline_ms, const std::string& schedule) {
  return {.index = index,
          .status = ResultStatus::found,
          .schedule = schedule,
          .config = {{"upcast.i", 4}},
          .time_ms = time_ms,
          .baseline_ms = baseline_ms,
          .gflops = 90,
          .gbps = 1.5,
          .trials = 12};
}

TEST_CASE("figures keep four digits without an exponent") {
  CHECK(figure(0.00001234) == "0.00001234");
  CHECK(figure(12.3) == "12.30");
  CHECK(figure(123456.7) == "123457");
  CHECK(figure(0) == "0");
}

TEST_CASE("the table ends each row with the whole schedule, and weights the total") {
  const std::string schedule(300, 's');
  KernelResult cached = found(1, 4, 4, "short");
  cached.cached = true;
  cached.spread = 0.015;
  CHECK(results_table(kWorkload, {found(0, 2, 7, schedule), cached}) ==
        "kernel     ms  spread  GFLOP/s   GB/s   gain  repeat  trials  schedule\n"
        "a[N=8]  2.000       -    90.00  1.500  3.50x       3      12  " +
            schedule +
            "\n"
            "b       4.000    1.5%    90.00  1.500  1.00x       1  cached  short\n"
            "total: 10.00 ms weighted by repeat, 2.50x the baseline's speed\n");
}

TEST_CASE("a total says when it leaves kernels out, and claims no gain without a baseline") {
  const KernelResult failed{.index = 1, .status = ResultStatus::failed};
  CHECK_THAT(results_table(kWorkload, {found(0, 2, 0, "s"), failed}),
             has_text("total: 6.000 ms weighted by repeat, over 1 of 2 kernels\n"));
  CHECK(results_table(kWorkload, {failed}).empty());
}

TEST_CASE("JSON has a line for each kernel, whatever bytes its error holds") {
  const KernelResult failed{.index = 1, .status = ResultStatus::failed, .error = "bad \xff\nbyte"};
  const std::string text = results_json(kWorkload, {found(0, 2, 7, "s"), failed});
  CHECK(std::ranges::count(text, '\n') == 2);
  CHECK_THAT(
      text,
      has_text(R"({"kernel":"a","sizes":{"N":8},)") &&
          has_text(R"("config":{"upcast.i":4},"time_ms":2.0,"spread":null,"baseline_ms":7.0)"));
  CHECK_THAT(text, has_text(R"({"kernel":"b","sizes":{},)") && has_text(R"("status":"failed")") &&
                       has_text(R"("time_ms":null)"));
}

TEST_CASE("an adapted schedule is marked, and has no time") {
  KernelResult adapted = found(1, 0, 0, "guess");
  adapted.adapted_from = "a";
  CHECK_THAT(results_table(kWorkload, {found(0, 2, 7, "s"), adapted}),
             has_text("unmeasured  guess\n") && has_text("over 1 of 2 kernels"));
  CHECK_THAT(results_json(kWorkload, {adapted}),
             has_text(R"("status":"adapted")") && has_text(R"("schedule":"guess")") &&
                 has_text(R"("time_ms":null)") && has_text(R"("measured":false)"));
}

TEST_CASE("each gate of verify applies only past its limit") {
  KernelResult result = found(0, 3, 0, "s");
  result.stored_ms = 2;
  const auto verdict = [&](const Gates& gates) {
    return std::string(name_of(judge(gates, "a", result).kind));
  };
  CHECK(verdict({}) == "ok");
  CHECK(verdict({.max_slowdown = 1.5, .max_time_ms = 3}) == "ok");
  CHECK(verdict({.max_slowdown = 1.49}) == "slow");
  CHECK(verdict({.max_time_ms = 2.99}) == "slow");
  result.stored_ms = 0;
  CHECK(verdict({}) == "unchecked");
  result.status = ResultStatus::failed;
  CHECK(verdict({}) == "failed");
}

TEST_CASE("JUnit XML counts verdicts, and escapes whatever they hold") {
  using Kind = Verdict::Kind;
  CHECK_THAT(
      junit_xml(
          {{"a", Kind::ok}, {"b<", Kind::failed, "\"x\" & \x1b\xff\n"}, {"c", Kind::missing, "m"}},
          1),
      has_text(R"(tests="3" failures="1" errors="1")") && has_text(R"(name="b&#60;")") &&
          has_text(R"(message="&#34;x&#34; &#38; ??&#10;")"));
}

TEST_CASE("the bar fits the terminal and leaves nothing behind") {
  const int columns = GENERATE(2, 10, 40, 80, 250);
  std::ostringstream out;
  {
    ProgressDisplay display(out, [&] { return columns; });
    display.update({.fraction = 1.5, .kernels = 2, .detail = std::string(400, 'x')});
    const std::string drawn = out.str();
    CHECK(drawn.size() - std::string("\r\x1b[K").size() == columns - 1);
    CHECK(drawn.find('\n') == std::string::npos);
    out.str("");
  }
  CHECK(out.str() == "\r\x1b[K");
}

TEST_CASE("without a terminal, progress is plain and sparse") {
  std::ostringstream out;
  ProgressDisplay display(out, [] { return 0; });
  for (int tick = 0; tick <= 6000; ++tick) {
    display.update({.seconds = tick / 10.0, .fraction = tick / 6000.0, .trials = tick});
  }
  const std::string text = out.str();
  CHECK(text.starts_with("  0%  0:02  20 trials\n"));
  CHECK(text.find_first_of("\r\x1b") == std::string::npos);
  CHECK(std::ranges::count(text, '\n') > 10);
  CHECK(std::ranges::count(text, '\n') < 30);
}

TEST_CASE("text from outside keeps its letters, and has its controls spelled out") {
  CHECK(printable("größe \u20ac \U0001f600") == "größe \u20ac \U0001f600");
  CHECK(printable("a\x1b[0m\r\n\x7f\u009b") == R"(a\x1b[0m\x0d\x0a\x7f\xc2\x9b)");
  // Overlong, a surrogate, and cut short.
  CHECK(printable("\xc0\x9b \xed\xa0\x80 \xe2\x82") == R"(\xc0\x9b \xed\xa0\x80 \xe2\x82)");
  CHECK(printable_lines("a\n\tb\r") == "a\n\tb\\x0d");
}

TEST_CASE("a miss says which options have a result") {
  const Target asked{.threads = 2, .tf32 = true};
  const KernelResult miss{
      .target = asked,
      .stored_for = {{.threads = 8, .tf32 = true}, {.threads = 2, .cache = CacheMode::cold}}};
  CHECK_THAT(describe_miss("a", miss),
             has_text("a result with --threads 8, and without --tf32 and with --cache cold"));
}

}  // namespace
}  // namespace kerntune::cli
