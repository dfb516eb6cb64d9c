// What is held against a candidate, which of a worker's words are believed, and undoing both.
#include <sstream>

#include "server/cache/export_import.h"
#include "server/cache/possible_time.h"
#include "server/cache/unban.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

// Its winner is program 2, at 9 ms.
struct Crowned : Rig {
  Crowned() { tune(search); }

  void convict_winner(Outcome outcome) {
    const auto usual = std::exchange(
        measure, [=](int nth, bool) { return nth == 2 ? Measurement{outcome} : timed(10); });
    CHECK_THAT(tune(verify).error, has_text("kerntune db unban"));
    REQUIRE(served() != 2);
    measure = usual;
  }

  std::string exported() const {
    std::ostringstream out;
    export_results(db, out, {.trials = true});
    return out.str();
  }

  ImportReport import(const std::string& text) const {
    std::istringstream in(text);
    return import_results(db, in, "in.jsonl");
  }

  std::string db = folder.file("cache.db");
  TuneRequest search{.kernels = {matmul()}, .trials = 4};
  TuneRequest verify{.kernels = {matmul()}, .verify = true};
};

TEST_CASE_METHOD(Crowned, "a worker that fails during verify changes nothing") {
  const std::string before = exported();
  submit(verify);
  const Batch batch = poll().batch.value();
  PollRequest report = worker;
  report.failure = WorkerFailure{batch.id, "no space left in TMPDIR"};
  if (GENERATE(false, true)) {
    report.results = {{batch.trials.at(1).id, {Outcome::compile_error}}};
  }
  dispatcher.poll(report);
  collect();
  CHECK_THAT(transcript.error, has_text("no space left"));
  CHECK(exported() == before);
}

TEST_CASE_METHOD(Crowned, "a winner is not blamed unless the baseline passed beside it") {
  const std::string before = exported();
  measure = [](int nth, bool) { return Measurement{nth == 2 ? Outcome::crash : Outcome::timeout}; };
  CHECK_THAT(tune(verify).error, has_text("this machine may be at fault"));
  CHECK(exported() == before);
}

TEST_CASE_METHOD(Crowned, "a worker of the first release deposes no winner") {
  worker.generator = 1;
  CHECK(tune(verify).status == ResultStatus::found);
  measure = [](int nth, bool) { return nth == 2 ? Measurement{Outcome::crash} : timed(10); };
  CHECK_THROWS_WITH(tune(verify), has_text("too old") && has_text("upgrade"));
  CHECK(served() == 2);
}

TEST_CASE_METHOD(Rig, "a worker of the first release bans nothing by a rule that has changed") {
  const auto [value, is_believed] = GENERATE(table<std::string, bool>({{"f32(X[i]) * 2", true},
                                                                       {"f32(X[i]) // 0.1", false},
                                                                       {"X[i]", false},
                                                                       {"f16(X[i]) + 1", false}}));
  worker.generator = 1;
  measure = [](int, bool) { return Measurement{Outcome::wrong_result}; };
  const Kernel kernel =
      parse_kernels("kernel k {\nin X: f64[64]\nout Y: f16[64]\nY[i] = " + value + "\n}")[0];
  submit({.kernels = {kernel}, .trials = 1});
  run_batch();
  CHECK(store.trials({kernel_key(kernel), target_key(worker.offer)}).empty() != is_believed);
}

TEST_CASE_METHOD(Crowned, "lifting a ban restores the winner, and lets it defend its title") {
  convict_winner(GENERATE(Outcome::crash, Outcome::wrong_result));
  const std::string with_ban = exported();
  CHECK(lift_bans(db, {.device = "cuda"}) == UnbanReport{});
  CHECK(lift_bans(db, {.kernel_keys = {{kernel_key(matmul(32))}}}) == UnbanReport{});
  CHECK(lift_bans(db, {.kernel_keys = {{key().kernel}}, .device = "cpu"}) == UnbanReport{1, 1});
  CHECK(served() == 2);
  CHECK(lift_bans(db, {}) == UnbanReport{});
  import(with_ban);
  CHECK(tune(search).time_ms == 9);
  CHECK(served() == 2);
}

TEST_CASE_METHOD(Crowned,
                 "an earlier export brings back a winner that crashed or did not compile") {
  const std::string earlier = exported();
  convict_winner(GENERATE(Outcome::crash, Outcome::compile_error));
  CHECK(import(earlier + exported()).banned == 1);
  CHECK(served() != 2);
  CHECK(import(earlier).added.winners == 1);
  CHECK(served() == 2);
  CHECK(tune(search).cached);
}

TEST_CASE_METHOD(Crowned,
                 "an imported winner that gave wrong values waits for its ban to be lifted") {
  const std::string earlier = exported();
  convict_winner(GENERATE(Outcome::wrong_result, Outcome::incomplete, Outcome::out_of_bounds));
  store.connection().execute("DELETE FROM deposed");
  CHECK(import(earlier).banned == 1);
  CHECK(served() != 2);
  lift_bans(db, {});
  CHECK(served() == 2);
}

TEST_CASE_METHOD(Crowned, "verify reopens a result that is far from its stored time") {
  const double factor = GENERATE(0.1, 100.0);
  measure = [&](int nth, bool) { return timed(factor * (nth == 1 ? 5 : 10)); };
  CHECK(tune(verify).reopened);
  CHECK(lookup().stale);
  CHECK(served() == 2);

  const KernelResult again = tune(search);
  CHECK_FALSE(again.stale);
  CHECK(again.time_ms == factor * 5);
  CHECK(served() == 1);
  CHECK_FALSE(tune(verify).reopened);
}

TEST_CASE("an impossible time fails its worker, and another measures the batch") {
  Rig rig;
  const PollRequest honest{.worker_id = "w2", .offer = fake_cpu()};
  rig.dispatcher.poll(honest);
  const double claimed = GENERATE(1e-9, 1e-5, 1e300);
  const auto usual = std::exchange(rig.measure, [&](int, bool) { return timed(claimed); });
  rig.submit({.kernels = {matmul()}, .trials = 1});
  rig.run_batch();
  CHECK_THAT(rig.transcript.notices, has_text("worker first failed") && has_text("impossible"));
  CHECK(rig.store.trials(rig.key()).empty());
  CHECK_FALSE(rig.run_batch());

  rig.worker = honest;
  rig.measure = usual;
  CHECK(rig.finish().time_ms == 10);
}

TEST_CASE("work that a compiler may skip does not make a time impossible") {
  const auto sum_of = [](const std::string& type, const std::string& term) {
    return parse_kernels("kernel total {\nin X: " + type + "[1]\nout Y: " + type +
                         "[1]\nY[i] = sum(k < 100000000: " + term + ")\n}")[0];
  };
  CHECK_FALSE(why_impossible(1e-6, sum_of("f32", "X[i] * k"), fake_cpu()).empty());
  CHECK(why_impossible(1e-6, sum_of("i32", "X[i]"), fake_cpu()).empty());
  CHECK(why_impossible(1e-6, sum_of("f32", "where(k < 1, X[i], 0.0)"), fake_cpu()).empty());
}

TEST_CASE("a device that could not be exported is refused") {
  Rig rig;
  Target& offer = rig.worker.offer;
  SECTION("model") { offer.model = GENERATE(as<std::string>(), "a\nb", std::string(201, 'x')); }
  SECTION("compiler") { offer.compiler = "\x1b[2J"; }
  SECTION("driver") { offer.driver = "\x7f"; }
  CHECK_THROWS_WITH(rig.poll(), has_text("control characters"));
  CHECK_THROWS_AS(rig.submit({.kernels = {matmul()}, .target = {.exact = offer}}), InputError);
  CHECK(rig.dispatcher.live_devices().empty());
}

}  // namespace
}  // namespace kerntune::testing
