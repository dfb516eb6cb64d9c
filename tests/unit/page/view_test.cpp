#include <cmath>
#include <limits>

#include "proto/messages.h"
#include "server/page/chart.h"
#include "server/page/farm_view.h"
#include "server/page/report.h"
#include "server/page/search_course.h"
#include "tests/catch.h"
#include "tuner/base/random.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"

namespace kerntune::page {
namespace {

const std::string kMarkup = R"("><img src=x onerror=alert(1)>&amp;{})";

std::vector<TrialRecord> trials_of(const std::vector<double>& times) {
  std::vector<TrialRecord> trials;
  for (const double time_ms : times) {
    const int64_t number = std::ssize(trials);
    trials.push_back({.schedule = fmt::format("s{}", number),
                      .config = {{"a", number}, {"b", 1}},
                      .measurement = {time_ms > 0 ? Outcome::ok : Outcome::crash, time_ms},
                      .created = 500 * number});
  }
  return trials;
}

KernelRecord record_of(double time_ms, int repeat = 1) {
  const std::string text =
      fmt::format("kernel k {{\nrepeat {}\ninout X: f32[64]\nX[i] = 2 * X[i]\n}}", repeat);
  return {.kernel = parse_kernels(text, "<text>", {}).at(0),
          .result = {.status = ResultStatus::found, .time_ms = time_ms, .gflops = 1},
          .history = {.trials = trials_of({2, 0, time_ms}), .roofline = {100, {{64, 10}}}}};
}

TEST_CASE("text is escaped, and markup is not") {
  CHECK(Html::of("<p title=\"{}\">{}</p>", "a\"<&>", Html("<br>")).markup() ==
        "<p title=\"a&quot;&lt;&amp;&gt;\"><br></p>");
  CHECK(url("results", {{"a", ""}, {"q", "x &=\xc3\xa9"}, {"b", "1.2"}}) ==
        "results?q=x%20%26%3D%C3%A9&b=1.2");
}

TEST_CASE("no field of a view can bring markup") {
  Target target = generic_cpu("avx2").value();
  target.model = target.compiler = kMarkup;
  FarmStatus status;
  JobStatus& job = *status.add_jobs();
  WorkerStatus& worker = *status.add_workers();
  for (std::string* field :
       {job.mutable_id(), job.mutable_client(), job.mutable_merged_with(), job.mutable_device(),
        worker.mutable_id(), worker.mutable_job(), worker.mutable_last_error()}) {
    *field = kMarkup;
  }
  job.set_reason(kMarkup + "\n" + kMarkup);
  *worker.mutable_device() = to_message(Device{target, 0, kMarkup});
  KernelRecord record = record_of(1);
  Kernel kernel = record.kernel->formula();
  kernel.name = kMarkup;
  record.kernel = kernel;
  record.result.schedule = record.result.key = kMarkup;
  record.result.target = target;
  record.result.config = {{kMarkup, 1}};
  record.result.program = Program{kMarkup};
  record.history.elsewhere = {record.result};
  for (TrialRecord& trial : record.history.trials) {
    trial.schedule += kMarkup;
    trial.config = {{kMarkup, 2}};
    trial.measurement.message = kMarkup;
  }
  for (const std::string& page :
       {farm_view(status).markup(), report_document(kMarkup, {{kMarkup, record}})}) {
    CHECK_THAT(page, !has_text("<img") &&
                         has_text("&quot;&gt;&lt;img src=x onerror=alert(1)&gt;&amp;amp;{}"));
  }
}

TEST_CASE("a report weighs kernels by repeat, puts the costliest first, and shows misses") {
  KernelRecord missing = record_of(0);
  missing.result = {};
  const std::string page = report_document(
      "m", {{"none", missing}, {"once", record_of(1)}, {"thrice", record_of(1, 3)}});
  CHECK_THAT(page, has_text("4.000 ms</strong> weighted by repeat, over 2 of 3 kernels") &&
                       has_text("#kernel-1\">thrice") && has_text(">75%<") &&
                       has_text("not tuned") && !has_text("<script"));
}

TEST_CASE("any scale has a few ticks, all within it") {
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    const double low = std::pow(10, 12 * random.uniform() - 6);
    const Scale scale{"", low, low * 1.02 * std::pow(10, 9 * std::pow(random.uniform(), 3)),
                      round % 2 == 0};
    const std::vector<double> ticks = ticks_of(scale);
    INFO(scale.low << " to " << scale.high);
    REQUIRE((ticks.size() >= 2 && ticks.size() <= 8));
    REQUIRE((ticks.front() >= 0.999 * scale.low && ticks.back() <= scale.high));
  }
}

TEST_CASE("absurd values are still drawn inside a chart") {
  const double value =
      GENERATE(0.0, -1.0, 1e300, std::numeric_limits<double>::infinity(), std::nan(""));
  Chart chart({"x", value, value}, {"y", value, value, true});
  chart.dot({value, value}, "search", "");
  CHECK_THAT(chart.svg("").markup(), !has_text("nan") && !has_text("inf") && has_text("<circle"));
}

TEST_CASE("the course of a search skips failures, races and long pauses") {
  std::vector<TrialRecord> trials = trials_of({10, 0, 12, 5, 4.9, 1});
  trials[5].phase = Phase::race;
  trials[5].schedule = "s2";
  trials[5].created += 3'600'000;
  CHECK(improvements(trials) == std::vector<size_t>{0, 3, 4});
  CHECK(improvements(trials, 0.03) == std::vector<size_t>{0, 3});
  CHECK(seconds_of(trials) == std::vector<double>{0, 0.5, 1, 1.5, 2, 3});
  CHECK(rivals("s4", trials, 2).trials == std::vector<const TrialRecord*>{&trials[5], &trials[3]});
  CHECK(differences(trials[3].config, trials[4].config) == "a 3 (4)");
  CHECK(failures(trials).at(Outcome::crash).count == 1);
}

TEST_CASE("rivals come from the winner's own race, and a faulty schedule was never the best") {
  std::vector<TrialRecord> trials = trials_of({10, 1, 5, 6});
  const auto race = [&](const char* schedule, Measurement measurement, int64_t created) {
    trials.push_back({Phase::race, schedule, {}, std::move(measurement), false, created});
  };
  race("s0", {.time_ms = 20}, 5000);
  race("s1", {Outcome::wrong_result}, 5000);
  race("s2", {.time_ms = 10}, 5001);
  race("s3", {.time_ms = 12}, 5001);
  race("s0", {.time_ms = 3}, 9000);  // These two are `verify`'s.
  race("s2", {.time_ms = 2}, 9000);
  const Rivals found = rivals("s2", trials, 5);
  CHECK(found.trials == std::vector<const TrialRecord*>{&trials[7], &trials[4]});
  CHECK(found.raced_ms == 10);
  CHECK(improvements(trials) == std::vector<size_t>{0, 2});
}

TEST_CASE("the peak of f32 is drawn only for kernels that it binds") {
  KernelRecord record = record_of(1);
  record.result.roofline_ms = 0.5;
  CHECK_THAT(report_document("m", {{"k", record}}),
             has_text("class=\"roof\"") && has_text(">50%<"));
  Kernel narrow = record.kernel->formula();
  narrow.tensors[0].type = DType::f16;
  record.kernel = narrow;
  CHECK_THAT(report_document("m", {{"k", record}}),
             !has_text("class=\"roof\"") && has_text("50% (memory only)"));
}

TEST_CASE("advice follows the roofline, and then the last gain") {
  std::vector<double> times(40, 2);
  KernelResult result{.time_ms = 1};
  CHECK_THAT(advice(result, TrialList()), has_text("not stored"));
  CHECK_THAT(advice(result, {.trials = trials_of({2, 1})}),
             has_text("likely to help: it has had only 2 trials"));
  CHECK_THAT(advice(result, {.trials = trials_of(times)}),
             has_text("unlikely") && has_text("none of 40"));
  times[9] = 1.5;
  CHECK_THAT(advice(result, {.trials = trials_of(times)}),
             has_text("unlikely") && has_text("trial 10 of 40"));
  times[29] = 1;
  CHECK_THAT(advice(result, {.trials = trials_of(times)}),
             has_text("may help") && has_text("trial 30 of 40"));
  CHECK_THAT(advice(result, {.exhausted = true}), has_text("cannot help"));
  result.roofline_ms = 0.95;
  CHECK_THAT(advice(result, {.trials = trials_of(times)}), has_text("95% of the roofline"));
}

}  // namespace
}  // namespace kerntune::page
