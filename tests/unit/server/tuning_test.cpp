// What a job measures, stores and reports.
#include <set>

#include "server/tuning/winner_rules.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

TuneRequest with_trials(int64_t trials) { return {.kernels = {matmul()}, .trials = trials}; }

TuneRequest afresh(int64_t trials) {
  return {.kernels = {matmul()}, .trials = trials, .retune = true};
}

Kernel scale() {
  return parse_kernels("kernel scale {\nin X: f32[4096]\nout Y: f32[4096]\nY[n] = X[n] * 2\n}")[0];
}

// The space that holds only this result.
KnobChoices only(const KnobValues& config) {
  KnobChoices space;
  for (const auto& [knob, value] : config) space[knob] = {value};
  return space;
}

TEST_CASE("a job measures the baseline, searches, and races the finalists") {
  Rig rig;
  const KernelResult result = rig.tune(with_trials(12));
  CHECK(result.status == ResultStatus::found);
  CHECK(result.time_ms == 9);
  CHECK(result.baseline_ms == 10);
  CHECK(result.trials == 12);
  CHECK(result.gflops == Approx(2.0 * 64 * 64 * 64 / 9e6));
  CHECK_FALSE(result.cached);
  CHECK(rig.served() == 2);

  const Batch& first = rig.batches.front();
  REQUIRE(first.trials.size() == 1);
  CHECK(first.budget_seconds == 0);
  CHECK(rig.batches.at(1).best_ms == 10);
  const Batch& race = rig.batches.back();
  CHECK(race.race);
  CHECK(race.reference == first.trials[0].program);
  CHECK(rig.store.trials(rig.key()).size() == 12 + race.trials.size());
  CHECK(rig.store.winner(rig.key()).value().raced);
}

TEST_CASE("a tuned kernel is answered with no worker, under any names") {
  Rig rig;
  const KernelResult first = rig.tune(with_trials(6));
  rig.wait(kLeaseSeconds + 1);
  TuneRequest again = with_trials(6);
  Kernel renamed = matmul();
  renamed.name = "renamed";
  for (Axis& axis : renamed.axes) axis.name += "_renamed";
  again.kernels = {renamed};
  rig.submit(again);
  REQUIRE(rig.transcript.finished);
  const KernelResult result = rig.transcript.results.at(0);
  CHECK(result.cached);
  CHECK(result.trials == 0);
  CHECK(result.kernel == "renamed");
  CHECK(result.time_ms == first.time_ms);
  CHECK_THAT(result.schedule, has_text("_renamed"));
}

TEST_CASE("over twice the trials resumes the search, and retuning starts it again") {
  Rig rig;
  rig.tune(with_trials(5));
  CHECK(rig.tune(with_trials(10)).cached);
  CHECK(rig.tune(with_trials(11)).trials == 11);
  std::set<std::string> schedules;
  for (const StoredTrial& trial : rig.store.trials(rig.key())) {
    if (trial.phase != Phase::race) CHECK(schedules.insert(trial.candidate.schedule).second);
  }
  CHECK(rig.tune(afresh(3)).trials == 3);
  CHECK(rig.programs.at(rig.batches.at(0).trials.at(0).program.source) == 0);
}

TEST_CASE("the cached rule") {
  const auto search = [](Effort granted, Effort had, SearchEnding ending) {
    return std::vector<StoredSearch>{{.granted = granted, .had = had, .ending = ending}};
  };
  CHECK_FALSE(is_tuned({}, {10, 0}));
  const auto by_time = search({10, 0}, {9.5, 80}, SearchEnding::completed);
  CHECK(is_tuned(by_time, {20, 0}));
  CHECK_FALSE(is_tuned(by_time, {21, 0}));
  CHECK(is_tuned(by_time, {0, 160}));
  CHECK_FALSE(is_tuned(by_time, {0, 161}));
  const auto by_trials = search({100, 5}, {1, 5}, SearchEnding::completed);
  CHECK(is_tuned(by_trials, {100, 5}));
  CHECK_FALSE(is_tuned(by_trials, {100, 11}));
  CHECK_FALSE(is_tuned(by_trials, {10, 0}));
  CHECK_FALSE(is_tuned(search({10, 0}, {2, 9}, SearchEnding::stopped), {10, 0}));
  CHECK(is_tuned(search({1, 0}, {1, 4}, SearchEnding::exhausted), {1000, 0}));
}

TEST_CASE("equal kernels are tuned once, after every kernel's baseline") {
  Rig rig;
  Kernel twin = matmul();
  twin.name = "twin";
  rig.tune({.kernels = {matmul(), matmul(32), twin}, .trials = 4});
  const std::vector<KernelResult>& results = rig.transcript.results;
  REQUIRE(results.size() == 3);
  CHECK(results[2].kernel == "twin");
  CHECK(results[2].schedule == results[0].schedule);
  CHECK(results[0].trials + results[1].trials + results[2].trials == 8);
  CHECK(rig.batches.at(1).kernel == matmul(32));
  CHECK(rig.batches.at(1).trials.size() == 1);
}

TEST_CASE("a race overrules a lucky time, and a tie keeps the incumbent") {
  Rig rig;
  rig.measure = [](int nth, bool race) { return timed(nth == 0 ? 10 : race ? 9.9 : 9); };
  CHECK(rig.tune(with_trials(4)).time_ms == 10);
  CHECK(rig.served() == 0);
}

TEST_CASE("an unraced time displaces a raced winner only by a wide margin") {
  Rig rig;
  rig.tune(with_trials(4));
  const double time_ms = GENERATE(8.5, 4.0);
  rig.measure = [&](int, bool) { return timed(time_ms); };
  rig.submit(with_trials(100));
  rig.run_batch();
  CHECK(rig.lookup().time_ms == (time_ms < 5 ? time_ms : 9));
}

TEST_CASE("a forced schedule is compared with the baseline even before that has a time") {
  Rig rig;
  rig.measure = [](int nth, bool) {
    return nth == 0 ? timed(10) : Measurement{.outcome = Outcome::wrong_result};
  };
  TuneRequest request{.kernels = {matmul()}, .search = {.schedule = "C: i j k"}};
  CHECK(rig.tune(request).status == ResultStatus::failed);
  REQUIRE(rig.batches.at(0).trials.size() == 2);
  CHECK(rig.batches[0].reference == rig.batches[0].trials[0].program);

  // Luck on a second try does not clear it.
  rig.measure = [](int nth, bool) { return timed(nth == 0 ? 10 : 1); };
  request.retune = true;
  CHECK(rig.tune(request).status == ResultStatus::failed);
  CHECK(rig.served() == 0);
}

TEST_CASE("after a wrong winner, whatever could take its place is compared whole") {
  Rig rig;
  rig.measure = [](int nth, bool race) {
    if (nth == 1) return race ? Measurement{.outcome = Outcome::wrong_result} : timed(1);
    return timed(nth == 0 ? 10 : 5);
  };
  rig.tune(with_trials(3));
  CHECK(rig.served() == 0);
  rig.submit(with_trials(20));
  CHECK(rig.poll().batch.value().best_ms == 10);
}

TEST_CASE("a candidate that fails in the race is never served") {
  Rig rig;
  rig.measure = [](int nth, bool race) {
    if (nth == 2) return race ? Measurement{.outcome = Outcome::wrong_result} : timed(1);
    return timed(10 + nth);
  };
  CHECK(rig.tune(with_trials(4)).time_ms == 10);
  CHECK(rig.served() == 0);
  rig.submit(afresh(8));
  while (rig.run_batch()) CHECK(rig.served() == 0);
}

TEST_CASE("a winner that turns out broken gives way, but one that times out stays") {
  Rig rig;
  rig.tune(with_trials(1));
  const Outcome outcome = GENERATE(Outcome::crash, Outcome::timeout);
  rig.measure = [&](int, bool) { return Measurement{.outcome = outcome}; };
  rig.tune(afresh(1));
  CHECK(rig.lookup().status ==
        (outcome == Outcome::crash ? ResultStatus::missing : ResultStatus::found));
}

TEST_CASE("the search goes on after a failed baseline") {
  Rig rig;
  rig.measure = [](int nth, bool) {
    return nth == 0 ? Measurement{.outcome = Outcome::crash} : timed(10 + nth);
  };
  const KernelResult result = rig.tune(with_trials(4));
  CHECK(result.time_ms == 11);
  CHECK(result.baseline_ms == 0);
  CHECK_FALSE(rig.batches.back().reference);
  CHECK(rig.store.trials(rig.key()).at(0).measurement.outcome == Outcome::crash);
}

TEST_CASE("a kernel with no good result fails with the cause, and is tried again") {
  Rig rig;
  rig.measure = [](int, bool) { return Measurement{Outcome::timeout, 0, 0, "over 1 ms"}; };
  const KernelResult result = rig.tune(with_trials(3));
  CHECK(result.status == ResultStatus::failed);
  CHECK_THAT(result.error, has_text("timeout: over 1 ms"));
  CHECK(rig.lookup().status == ResultStatus::missing);
  rig.measure = [](int, bool) { return timed(5); };
  CHECK(rig.tune(with_trials(3)).baseline_ms == 5);
}

TEST_CASE("a space or a forced schedule reports its own best, and the fastest of all wins") {
  Rig donor;
  const KernelResult other = donor.tune(with_trials(4));
  TuneRequest request{.kernels = {matmul()}};
  if (GENERATE(true, false)) {
    request.search.schedule = other.schedule;
  } else {
    request.search.space = only(other.config);
  }
  const double own_ms = GENERATE(5.0, 50.0);
  Rig rig;
  rig.measure = [&](int nth, bool) { return timed(nth == 0 ? 10 : own_ms); };
  for (const bool cached : {false, true}) {
    const KernelResult result = rig.tune(request);
    CHECK(result.cached == cached);
    CHECK(result.schedule == other.schedule);
    CHECK(result.time_ms == own_ms);
    CHECK(result.baseline_ms == 10);
  }
  CHECK(rig.lookup().time_ms == std::min(own_ms, 10.0));
  CHECK_FALSE(rig.tune(with_trials(2)).cached);
}

TEST_CASE("a knob applies to the kernels that have it") {
  Rig rig;
  rig.poll();
  TuneRequest request{.kernels = {scale(), matmul()}, .trials = 3};
  const std::vector<Knob> knobs = Tunable(matmul())->candidates(fake_cpu(), {}).named_knobs;
  const Knob knob =
      *std::ranges::find_if(knobs, [](const Knob& k) { return k.name == "unroll.k"; });
  request.search.space = {{knob.name, {knob.values.back()}}};
  CHECK(rig.tune(request).status == ResultStatus::found);
  CHECK(rig.transcript.results.at(1).config.at(knob.name) == knob.values.back());

  request.search.space["upcast.nothing"] = {1};
  CHECK_THROWS_AS(rig.submit(request), InputError);
  CHECK_THROWS_WITH(rig.submit(request), has_text("upcast.nothing"));
}

TEST_CASE("an older generator's winner whose schedule is no longer legal is tuned again") {
  Rig rig;
  rig.tune(with_trials(4));
  Winner old = rig.store.winner(rig.key()).value();
  old.generator = kOldestTrustedGenerator;
  old.program.source = "older source";
  old.score.time_ms = 1;
  old.score.candidate.schedule = "no longer a schedule";
  rig.store.set_winner(rig.key(), old);
  CHECK(rig.lookup().stale);
  old.generator = kOldestTrustedGenerator - 1;
  rig.store.set_winner(rig.key(), old);
  CHECK(rig.lookup().status == ResultStatus::missing);

  const KernelResult result = rig.tune(with_trials(4));
  CHECK_FALSE(result.cached);
  CHECK_FALSE(result.stale);
  CHECK(rig.served() == 2);
}

TEST_CASE("a stopped job reports its best so far, and calls off its batch") {
  Rig rig;
  rig.submit({.kernels = {matmul(), matmul(32)}});
  rig.run_batch();
  CHECK(rig.lookup().time_ms == 10);
  const Batch batch = rig.poll().batch.value();
  rig.dispatcher.stop(rig.job);
  CHECK(rig.poll(batch.id).abandon);
  REQUIRE(rig.transcript.finished);
  CHECK(rig.transcript.results.at(0).time_ms == 10);
  CHECK(rig.transcript.results.at(1).status == ResultStatus::missing);
  CHECK_FALSE(rig.tune(with_trials(3)).cached);
}

TEST_CASE("the time limit holds, and is put to use") {
  const auto [kernels, limit, setup, trial] = GENERATE(table<int, double, double, double>(
      {{1, 3, 0, 0.1}, {1, 20, 2, 1}, {1, 8, 0, 5}, {12, 36, 1, 0.2}, {12, 36, 2, 0.5}}));
  CAPTURE(kernels, limit, setup, trial);
  Rig rig;
  rig.setup_seconds = [seconds = setup](const Kernel&) { return seconds; };
  rig.trial_seconds = [seconds = trial](const Kernel&) { return seconds; };
  TuneRequest request{.time_limit_seconds = limit};
  for (int i = 0; i < kernels; ++i) request.kernels.push_back(matmul(64 + i));
  const double start = rig.clock.time;
  rig.tune(request);
  CHECK(rig.clock.time - start <= limit * 1.1 + 2);
  CHECK(rig.clock.time - start >= limit * 0.6);
  for (const KernelResult& result : rig.transcript.results) CHECK(result.time_ms > 0);
  CHECK(rig.tune(request).cached);
}

TEST_CASE("forty kernels of mixed costs keep to the limit, and the cheap ones get their race") {
  Rig rig;
  const auto is_heavy = [](const Kernel& kernel) {
    return kernel.tensors.at(0).shape.at(0) % 10 == 0;
  };
  rig.setup_seconds = [&](const Kernel& kernel) { return is_heavy(kernel) ? 2 : 0.3; };
  rig.trial_seconds = [&](const Kernel& kernel) { return is_heavy(kernel) ? 5 : 0.1; };
  rig.measure = [](int, bool) { return timed(10); };
  TuneRequest request{.time_limit_seconds = 120};
  for (int i = 0; i < 40; ++i) request.kernels.push_back(matmul(64 + i));
  const double start = rig.clock.time;
  rig.tune(request);
  CHECK(rig.clock.time - start <= 134);
  for (const KernelResult& result : rig.transcript.results) {
    CHECK(result.trials >= (is_heavy(request.kernels[result.index]->formula()) ? 1 : 5));
  }
  CHECK(std::ranges::count(rig.batches, true, &Batch::race) >= 30);
}

TEST_CASE("every baseline is measured, even past the limit") {
  Rig rig;
  rig.trial_seconds = [](const Kernel&) { return 5; };
  rig.tune({.kernels = {matmul(), matmul(32), matmul(16)}, .time_limit_seconds = 1});
  CHECK(rig.batches.size() == 3);
  for (const KernelResult& result : rig.transcript.results) CHECK(result.time_ms > 0);
}

TEST_CASE("a job does not wait past its limit for a candidate that hangs") {
  Rig rig;
  rig.submit({.kernels = {matmul()}, .time_limit_seconds = 10});
  const double start = rig.clock.time;
  rig.run_batch();
  rig.trial_seconds = [](const Kernel&) { return 60; };
  CHECK(rig.finish().time_ms == 10);
  CHECK(rig.clock.time - start <= 13);
  CHECK(rig.store.trials(rig.key()).size() == 1);
}

TEST_CASE("a bad request is refused at once") {
  Rig rig;
  TuneRequest request = with_trials(1);
  SECTION("no kernels") { request.kernels.clear(); }
  SECTION("negative trials") { request.trials = -1; }
  SECTION("time") { request.time_limit_seconds = GENERATE(-1.0, 1e300, std::stod("nan")); }
  SECTION("strategy") { request.search.strategy = "guess"; }
  SECTION("device") { request.target.selector = "tpu"; }
  SECTION("schedule") {
    request.target.exact = fake_cpu();
    request.search.schedule = "not a schedule";
  }
  CHECK_THROWS_AS(rig.submit(request), InputError);
}

TEST_CASE("the first generator's winner is verified and tuned with today's code") {
  Rig rig;
  rig.tune(with_trials(4));
  rig.store.connection().execute_script(
      "UPDATE winners SET generator = 1, source = 'older source', program_checksum = NULL;"
      "UPDATE searches SET generator = 1; UPDATE trials SET generator = 1");
  CHECK(rig.served() == 2);
  CHECK(rig.tune({.kernels = {matmul()}, .verify = true}).stale);

  const KernelResult result = rig.tune(with_trials(4));
  CHECK_FALSE(result.cached);
  CHECK_FALSE(result.stale);
  CHECK(rig.served() == 2);
  CHECK_FALSE(rig.programs.contains("older source"));
}

TEST_CASE("a noisy race needs a wider margin to replace its defender") {
  const auto winner = [](double time_ms, double spread) {
    const std::vector<Score> scores{{{.schedule = "old"}, 10},
                                    {{.schedule = "new"}, time_ms, 0, spread}};
    return race_winner(scores, "old")->candidate.schedule;
  };
  CHECK(winner(9.9, 0) == "old");
  CHECK(winner(9.5, 0.04) == "new");
  CHECK(winner(9, 0.3) == "old");
  CHECK(winner(7.5, 2) == "new");
}

TEST_CASE("tuning mends a winner that is damaged") {
  Rig rig;
  rig.tune(with_trials(4));
  rig.store.connection().execute_script(
      GENERATE("UPDATE winners SET source = 'x'", "UPDATE winners SET schedule = 'x'"));
  REQUIRE(rig.store.damaged_winners().size() == 1);
  CHECK_FALSE(rig.tune(with_trials(4)).stale);
  CHECK(rig.store.damaged_winners().empty());
  CHECK(rig.served() == 2);
}

}  // namespace
}  // namespace kerntune::testing
