// What counts as a hit, and the commands that CI runs on the cache.
#include "tests/catch.h"
#include "tests/integration/farm/farm.h"

namespace kerntune::testing {
namespace {

TEST_CASE("a result from another device, thread count or compiler is a miss") {
  Sandbox sandbox;
  const Arguments lookup{"lookup", "gemm.kern", "--threads", "1"};
  const Json target =
      result(sandbox, {"tune", "gemm.kern", "--trials", "1", "--threads", "1", "--db", "daemon.db"})
          .at("target");
  sandbox.environment["KERNTUNE_DB"] = "daemon.db";
  REQUIRE(sandbox.run(lookup).status == 0);
  SECTION("threads") {
    for (const char* command : {"lookup", "verify"}) {
      const Finished miss = sandbox.run({command, "gemm.kern", "--threads", "2"});
      CHECK(miss.status == 3);
      CHECK_THAT(miss.err, has_text("it has a result with --threads 1"));
    }
  }
  SECTION("compiler") {
    wrap_compiler(sandbox, R"([ "$1" != -v ] || exec echo gcc version 99.1.0)");
    CHECK(sandbox.run(lookup).status == 3);
    CHECK(result(sandbox, {"tune", "gemm.kern", "--trials", "1", "--threads", "1"}).at("cached") ==
          false);
  }
  SECTION("device") {
    {
      const Daemon daemon(sandbox);
      CHECK(sandbox.run(lookup + Arguments{"--device", "cpu"}).status == 0);
      CHECK(sandbox.run({"lookup", "gemm.kern", "--device", "cuda"}).status == 3);
      CHECK(sandbox.run(lookup + Arguments{"--device", "cpu:abacus"}).status == 3);
    }
    if (target.at("isa").get<std::string>().starts_with("avx")) {
      sandbox.environment["KERNTUNE_CPU_ISA"] = "sse2";
      CHECK(sandbox.run(lookup + Arguments{"--db", "daemon.db"}).status == 3);
    }
  }
}

TEST_CASE("widening an exhaustive space by one value measures only that, and the race") {
  const Sandbox sandbox;
  Json space = result(sandbox, {"tune", "gemm.kern", "--trials", "1"}).at("config");
  std::vector<int> values{1, 2, 3, 4};
  std::erase(values, space.at("upcast.i").get<int>());
  const auto search = [&](const std::vector<int>& upcasts) {
    space["upcast.i"] = upcasts;
    sandbox.write("space.json", space.dump());
    return result(sandbox, {"tune", "gemm.kern", "--strategy", "exhaustive", "--space",
                            "space.json", "--trials", "99"})
        .at("trials");
  };
  const Database database(sandbox.file("cache.db"));
  CHECK(search({values[0], values[1]}) == 2);
  const std::string last = database.query("SELECT max(id) FROM trials").at(0);
  CHECK(search({values[0], values[1], values[2]}) == 1);
  CHECK(database.query("SELECT phase FROM trials WHERE id > " + last + " AND phase != 'race'") ==
        Rows{"search"});
  CHECK(database.query("SELECT id FROM trials WHERE id > " + last + " AND phase = 'race'").size() >=
        2);
  CHECK_FALSE(has_repeats(database.trials()));
  CHECK(search({values[0], values[1], values[2]}) == 0);
}

TEST_CASE("--nearest gives an unmeasured schedule that can be forced") {
  const Sandbox sandbox;
  const Arguments lookup{"lookup", "gemm.kern", "--set", "M=5", "--nearest"};
  CHECK(sandbox.run(lookup).status == 3);
  sandbox.output({"tune", "gemm.kern", "--trials", "1"});
  CHECK_THAT(sandbox.output(lookup), has_text("unmeasured"));
  const Json adapted = result(sandbox, lookup);
  CHECK(adapted.at("time_ms").is_null());
  CHECK_THAT(adapted.at("adapted_from").get<std::string>(), has_text("gemm"));
  CHECK(result(sandbox, {"tune", "gemm.kern", "--set", "M=5", "--schedule", adapted.at("schedule")})
            .at("time_ms") > 0);
}

TEST_CASE("verify times the stored winner again, and gates on it") {
  Sandbox sandbox;
  const Json tuned = result(sandbox, {"tune", "gemm.kern", "--trials", "1"});
  const Json verified =
      result(sandbox, {"verify", "gemm.kern", "--max-time", "1h", "--max-slowdown", "1e6"});
  // A busy machine can be far from the stored time.
  CHECK(verified.at("verdict") == (verified.at("stale") ? "reopened" : "ok"));
  CHECK(verified.at("stored_ms") == tuned.at("time_ms"));
  CHECK(verified.at("time_ms") > 0);
  CHECK(sandbox.run({"verify", "gemm.kern", "--set", "M=6,7"}).status == 3);
  CHECK(sandbox.run({"verify", "gemm.kern", "--max-time", "0.000001us"}).status == 1);

  const Finished slow = sandbox.run(
      {"verify", "gemm.kern", "--set", "M=6,7", "--max-slowdown", "1e-6", "--junit", "report.xml"});
  CHECK(slow.status == 1);
  CHECK_THAT(slow.err, has_text("--max-slowdown") && has_text("gemm[M=7] is not in the cache"));
  CHECK_THAT(read_text(sandbox.file("report.xml")),
             has_text(R"(tests="2" failures="1" errors="1")"));
}

TEST_CASE("verify blames a winner only on a machine that has proved sound") {
  Sandbox sandbox;
  // Large enough for the heuristic to use both threads.
  const Arguments gemm{"gemm.kern", "--threads", "2", "--set", "M=512", "--set", "N=512"};
  sandbox.output(Arguments{"tune", "--trials", "1"} + gemm);
  const Arguments verify = Arguments{"verify", "--json"} + gemm;
  const Arguments lookup = Arguments{"lookup"} + gemm;
  const auto never_call = [&](const std::string& unless) {
    wrap_compiler(sandbox,
                  "for word; do case $word in *.c) " + unless +
                      R"( || sed -i '$s/{ kt_kernel(/{ if (0) kt_kernel(/' "$word"; esac; done)");
  };
  SECTION("a faulty machine") {
    const std::string cause = GENERATE("never written", "Thread creation failed");
    if (cause == "never written") {
      never_call("false");
    } else {
      sandbox.environment["OMP_STACKSIZE"] = "1000000G";
    }
    const Finished finished = sandbox.run(verify);
    CHECK(finished.status == 1);
    CHECK_THAT(finished.err, has_text("the machine is at fault") && has_text(cause));
    CHECK(sandbox.run(lookup).status == 0);
  }
  SECTION("a faulty winner") {
    never_call(R"(grep -q kt_sound_kernel "$word")");
    const Finished finished = sandbox.run(verify);
    CHECK(finished.status == 1);
    CHECK(Json::parse(finished.out).at("verdict") == "failed");
    CHECK(sandbox.run(lookup).status == 3);
  }
}

TEST_CASE("warm tunes only what is missing or stale") {
  const Sandbox sandbox;
  std::filesystem::create_directory(sandbox.file("ci"));
  sandbox.write("ci/manifest.json",
                R"({"files": "../gemm.kern", "sizes": {"M": [6, 2]}, "threads": [1, 2]})");
  const auto trials_of = [&](const Arguments& options) {
    std::vector<int> trials;
    for (const Json& line :
         json_lines(sandbox.output(Arguments{"warm", "ci/manifest.json", "--json"} + options))) {
      trials.push_back(line.at("trials"));
    }
    return trials;
  };
  sandbox.output({"tune", "gemm.kern", "--trials", "2", "--threads", "1"});
  CHECK(trials_of({"--trials", "2"}) == std::vector{0, 2, 2, 2});
  CHECK(trials_of({"--trials", "9"}) == std::vector{0, 0, 0, 0});

  const Database database(sandbox.file("cache.db"), /*writable=*/true);
  for (const std::string table : {"winners", "searches", "trials"}) {
    database.query("UPDATE " + table +
                   " SET generator = generator - 1 WHERE kernel_id = 1 AND target_id = 1");
  }
  CHECK(trials_of({"--trials", "2"}) == std::vector{2, 0, 0, 0});

  CHECK(json_lines(sandbox.output({"verify", "ci/manifest.json", "--json"})).size() == 4);
  database.query("UPDATE searches SET ending = 'stopped' WHERE kernel_id = 1 AND target_id = 2");
  database.query("DELETE FROM searches WHERE kernel_id = 2 AND target_id = 2");
  CHECK(trials_of({"--trials", "5"}) == std::vector{0, 0, 5, 5});
}

TEST_CASE("warm stops at its limit even among baselines, and says what it did not reach") {
  Sandbox sandbox;
  sandbox.write("manifest.json", R"({"files": "gemm.kern", "sizes": {"M": [6, 2]}})");
  sandbox.output({"tune", "gemm.kern", "--trials", "2"});
  CompileGate::install(sandbox);
  const CompileGate gate(sandbox);
  const Finished finished = sandbox.run({"warm", "manifest.json", "--time", "500ms"});
  CHECK(finished.status == 3);
  CHECK_THAT(finished.out, has_text("\ngemm[M=6] "));
  CHECK_THAT(finished.err, has_text("not reached") && has_text("gemm[M=2]") && has_text("1 of 2"));
  CHECK(Database(sandbox.file("cache.db")).faults().empty());
}

TEST_CASE("on a daemon, warm does not let one device hold up another") {
  const Farm farm({"--worker-wait", "1h"});
  const Process worker(farm, {"worker", "--device", "cpu"});
  farm.write("manifest.json", R"({"files": "gemm.kern", "devices": ["cuda:sm_90", "cpu"]})");
  Process warming(farm, {"warm", "manifest.json", "--trials", "1"});
  Json jobs;
  REQUIRE(eventually([&] {
    jobs = result(farm, {"status"}).at("jobs");
    return jobs.size() == 2 && (jobs[0].at("state") == "done" || jobs[1].at("state") == "done");
  }));
  for (const Json& job : jobs) farm.output({"cancel", job.at("id")});
  const Finished finished = warming.wait();
  CHECK(finished.status == 3);
  CHECK_THAT(finished.out, has_text("\ngemm "));
  CHECK_THAT(finished.err, has_text("not reached on cuda:sm_90: gemm"));
}

TEST_CASE("a manifest is known whatever its file is called") {
  const Sandbox sandbox;
  const std::string name = GENERATE("m.JSON", "manifest");
  sandbox.write(name, R"({"files": "gemm.kern", "sizes": {"M": [6, 2]}})");
  const Finished finished = sandbox.run({"lookup", name});
  CHECK(finished.status == 3);
  CHECK_THAT(finished.err, has_text("gemm[M=2] is not in the cache"));
}

}  // namespace
}  // namespace kerntune::testing
