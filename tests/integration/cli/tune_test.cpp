#include <csignal>
#include <thread>

#include "client/client.h"
#include "tests/catch.h"
#include "tests/integration/cli/json_output.h"
#include "tests/integration/cli/sandbox.h"
#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/search/strategy.h"

namespace kerntune::testing {
namespace {

bool has_a_winner(const Sandbox& sandbox) {
  return sandbox.run({"lookup", "gemm.kern"}).status == 0;
}

TEST_CASE("a tuned kernel is then served from the cache, under any names") {
  const Sandbox sandbox;
  const Finished miss = sandbox.run({"lookup", "gemm.kern", "--json"});
  CHECK(miss.status == 3);
  CHECK(Json::parse(miss.out).at("status") == "missing");
  CHECK_THAT(miss.err, has_text("gemm is not in the cache") && has_text("cache.db does not exist"));
  CHECK_FALSE(std::filesystem::exists(sandbox.file("cache.db")));

  const Json first = result(sandbox, {"tune", "gemm.kern", "--trials", "3"});
  CHECK(first.at("kernel") == "gemm");
  CHECK(first.at("sizes") == Json{{"M", 6}, {"N", 24}, {"K", 20}});
  CHECK(first.at("trials") == 3);
  CHECK(first.at("cached") == false);
  CHECK(first.at("stale") == false);
  CHECK(first.at("time_ms") > 0);
  CHECK(first.at("time_ms") <= first.at("baseline_ms"));
  CHECK(first.at("gflops").get<double>() * first.at("time_ms").get<double>() * 1e6 ==
        Approx(2 * 6 * 24 * 20).epsilon(0.05));

  const Json second = result(sandbox, {"tune", "gemm.kern", "--trials", "3"});
  CHECK(second.at("trials") == 0);
  CHECK(second.at("cached") == true);
  for (const char* field : {"key", "target", "schedule", "config", "time_ms", "baseline_ms"}) {
    CHECK(second.at(field) == first.at(field));
  }
  CHECK(result(sandbox, {"lookup", "gemm.kern"}) == second);
  CHECK_THAT(sandbox.output({"lookup", "gemm.kern"}),
             has_text("  " + first.at("schedule").get<std::string>() + "\ntotal: "));
  CHECK_THAT(sandbox.output({"explain", "gemm.kern"}), has_text("the stored winner") &&
                                                           has_text(first.at("key")) &&
                                                           has_text("baseline  ok"));

  sandbox.write("renamed.kern",
                "kernel product {\n in P: f32[6, 20]\n in Q: f32[20, 24]\n out R: f32[6, 24]\n"
                " R[row, col] = sum(inner < 20: P[row, inner] * Q[inner, col])\n}");
  const Json renamed = result(sandbox, {"tune", "renamed.kern", "--trials", "3"});
  CHECK(renamed.at("cached") == true);
  CHECK(renamed.at("key") == first.at("key"));
  CHECK_THAT(renamed.at("schedule").get<std::string>(), has_text("col"));

  sandbox.write("gemm.json", sandbox.output({"explain", "gemm.kern", "--json"}));
  CHECK(result(sandbox, {"lookup", "gemm.json"}) == second);

  CHECK(sandbox.run({"lookup", "gemm.kern", "--cache", "cold"}).status == 3);
  CHECK(sandbox.run({"lookup", "gemm.kern", "--threads", "1000"}).status == 3);
  CHECK(sandbox.run({"lookup", "gemm.kern", "--set", "M=6,7"}).status == 3);
  CHECK(result(sandbox, {"tune", "gemm.kern", "--trials", "2", "--retune"}).at("trials") == 2);
}

TEST_CASE("a sweep is tuned into the default database, and reported in order") {
  Sandbox sandbox;
  sandbox.environment.erase("KERNTUNE_DB");
  const std::vector<Json> results = json_lines(
      sandbox.output({"tune", "gemm.kern", "--set", "M=9,1", "--trials", "1", "--json"}));
  REQUIRE(results.size() == 2);
  CHECK(results[0].at("sizes").at("M") == 9);
  CHECK(results[1].at("sizes").at("M") == 1);
  CHECK(std::filesystem::exists(sandbox.file(".cache/kerntune/cache.db")));
}

TEST_CASE("every strategy measures the trials that it is granted") {
  for (const std::string_view strategy : strategy_names()) {
    CAPTURE(strategy);
    const Json tuned = result(Sandbox(), {"tune", "gemm.kern", "--strategy", std::string(strategy),
                                          "--seed", "7", "--trials", "3"});
    CHECK(tuned.at("trials") == 3);
    CHECK(tuned.at("status") == "found");
  }
}

TEST_CASE("a space binds the result, and its printed schedule can be forced") {
  const Sandbox sandbox;
  sandbox.write("space.json", R"({"upcast.i": [3], "unroll.k": 2})");
  const Json narrowed =
      result(sandbox, {"tune", "gemm.kern", "--space", "space.json", "--trials", "3"});
  CHECK(narrowed.at("config").at("upcast.i") == 3);
  CHECK(narrowed.at("config").at("unroll.k") == 2);

  const std::string schedule = narrowed.at("schedule");
  const Sandbox fresh;
  CHECK(result(fresh, {"tune", "gemm.kern", "--schedule", schedule}).at("schedule") == schedule);
  CHECK_THAT(fresh.output({"explain", "gemm.kern", "--schedule", schedule}),
             has_text("forced by --schedule ==\n" + schedule + "\n"));
}

TEST_CASE("an interrupt keeps and prints the best so far") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const Sandbox sandbox;
  Process tuning(sandbox, {"tune", "gemm.kern", "--time", "1h", "--json"});
  REQUIRE(eventually([&] { return has_a_winner(sandbox); }));
  tuning.signal(signal);
  const Finished finished = tuning.wait();
  CHECK(finished.status == 128 + signal);
  CHECK_THAT(finished.err, has_text("interrupted"));
  CHECK(Json::parse(finished.out).at("schedule") ==
        result(sandbox, {"lookup", "gemm.kern"}).at("schedule"));
  CHECK_THAT(sandbox.output({"explain", "gemm.kern"}),
             !has_text("crash") && !has_text("compile_error"));
}

TEST_CASE("a kernel that fails does not hide the others") {
  const Sandbox sandbox;
  sandbox.write("endless.kern",
                "kernel endless {\n in X: f32[64]\n out Y: f32[1000, 1000]\n"
                " Y[i, j] = sum(k < 100000: X[(i * k + j) % 64])\n}");
  const Finished finished = sandbox.run(
      {"tune", "endless.kern", "gemm.kern", "--trials", "1", "--trial-timeout", "500ms"});
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, has_text("\ngemm ") && has_text("over 1 of 2 kernels"));
  CHECK_THAT(finished.err, has_text("cannot tune endless"));
}

TEST_CASE("a daemon and a separate worker tune, and results outlive the worker") {
  Sandbox sandbox;
  // Nothing listens there: loopback must not go through a proxy.
  sandbox.environment["http_proxy"] = "http://127.0.0.1:1";
  Daemon daemon(sandbox);
  CHECK(sandbox.output({"devices"}).empty());
  CHECK(sandbox.run({"lookup", "gemm.kern"}).status == 3);
  Process worker(sandbox, {"worker", "--device", "cpu"});
  REQUIRE(eventually([&] { return !sandbox.output({"devices"}).empty(); }));
  CHECK(result(sandbox, {"devices"}).at("worker").is_string());

  const Json first = result(sandbox, {"tune", "gemm.kern", "--trials", "3"});
  CHECK(first.at("trials") == 3);
  worker.signal(SIGTERM);
  CHECK(worker.wait().status == 0);

  const Json second = result(sandbox, {"tune", "gemm.kern", "--trials", "3"});
  CHECK(second.at("trials") == 0);
  CHECK(second.at("schedule") == first.at("schedule"));
  CHECK_THAT(sandbox.output({"emit", "gemm.kern", "-o", "-"}), has_text("gemm_scratch_bytes"));
  CHECK_FALSE(std::filesystem::exists(sandbox.file("cache.db")));
  CHECK(sandbox.run({"lookup", "gemm.kern", "--db", "cache.db"}).status == 3);

  const Finished rival = sandbox.run({"serve", "--listen", daemon.address});
  CHECK(rival.status == 1);
  CHECK_THAT(rival.err, has_text(daemon.address));

  daemon.process.signal(SIGINT);
  const Finished served = daemon.process.wait();
  CHECK(served.status == 0);
  CHECK(served.out == "listening on " + daemon.address + "\n");
  CHECK(result(sandbox, {"lookup", "gemm.kern", "--db", "daemon.db"}) == second);

  const Finished unreachable = sandbox.run({"tune", "gemm.kern"});
  CHECK(unreachable.status == 1);
  CHECK_THAT(unreachable.err, has_text("cannot reach a server at " + daemon.address));
}

TEST_CASE("a daemon that dies during a job is named") {
  Sandbox sandbox;
  const Daemon daemon(sandbox);
  Process worker(sandbox, {"worker"});
  Process tuning(sandbox, {"tune", "gemm.kern", "--time", "1h", "--reconnect", "200ms"});
  REQUIRE(eventually([&] { return has_a_winner(sandbox); }));
  daemon.process.signal(SIGKILL);
  const Finished finished = tuning.wait();
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, has_text("lost the server at " + daemon.address));
  worker.signal(SIGINT);
  CHECK(worker.wait().status == 0);
}

TEST_CASE("a second interrupt does not wait for a frozen daemon") {
  Sandbox sandbox;
  const Daemon daemon(sandbox);
  const Process worker(sandbox, {"worker"});
  Process tuning(sandbox, {"tune", "gemm.kern", "--time", "1h"});
  REQUIRE(eventually([&] { return has_a_winner(sandbox); }));
  daemon.process.signal(SIGSTOP);
  for (int press = 0; press < 4; ++press) {
    tuning.signal(SIGINT);
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
  CHECK(tuning.wait().status == 128 + SIGINT);
}

TEST_CASE("limits hold over gRPC too, and the daemon carries on") {
  Sandbox sandbox;
  const Daemon daemon(sandbox);
  const Client client(daemon.address);
  const Kernel gemm = parse_kernels(kGemm).front();

  Kernel huge = gemm;
  huge.tensors[0].shape[0] = kMaxTensorBytes;
  Kernel deep = gemm;
  for (int i = 0; i <= kMaxDepth; ++i) {
    deep.nodes.push_back({.op = Op::exp, .operands = {deep.statements[0].value}});
    deep.statements[0].value = static_cast<NodeId>(deep.nodes.size()) - 1;
  }
  Kernel crowded = gemm;
  crowded.nodes.resize(kMaxNodes + 1);

  for (const Kernel& kernel : {huge, deep, crowded}) {
    CHECK_THROWS_AS(client.tune({.kernels = {kernel}}), InputError);
    CHECK_THROWS_WITH(client.lookup({.kernels = {kernel}}), has_text("limit"));
  }
  CHECK(client.lookup({.kernels = {gemm}}).at(0).status == ResultStatus::missing);
}

TEST_CASE("a condition that the test data drives only one way gets a warning") {
  const Sandbox sandbox;
  sandbox.write(
      "step.kern",
      "kernel step {\nin X: f32[64]\nout Y: i32[64]\nY[i] = (X[i] > 5) + (abs(X[i]) < 0)\n}");
  const Finished finished = sandbox.run({"tune", "step.kern", "--trials", "1"});
  CHECK(finished.status == 0);
  CHECK_THAT(finished.err,
             has_text("warning: step: the condition 'abs(X[i]) < 0.0' was never true") &&
                 !has_text("X[i] > 5"));
}

}  // namespace
}  // namespace kerntune::testing
