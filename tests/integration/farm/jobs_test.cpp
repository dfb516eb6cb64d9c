// Jobs on a daemon, and commands that share a device without one.
#include <algorithm>
#include <csignal>
#include <list>
#include <utility>

#include "tests/catch.h"
#include "tests/integration/farm/farm.h"

namespace kerntune::testing {
namespace {

const Arguments kWorker{"worker", "--device", "cpu"};

bool prints(const Process& process, const std::string& text) {
  return eventually([&] { return process.err().find(text) != std::string::npos; });
}

TEST_CASE("a detached job waits for its worker, outlives its watcher, and can be cancelled") {
  Farm farm({"--log-format", "json"});
  const std::string id = farm.submit({"--time", "1h", "--priority", "-5", "--set", "M=1,2"});
  const Json queued = farm.job(id);
  CHECK(queued.at("state") == "queued");
  CHECK(queued.at("priority") == -5);
  CHECK_THAT(queued.at("client").get<std::string>(), has_text("@"));
  CHECK_THAT(farm.output({"status"}), has_text("no worker offers cpu") && has_text("no workers\n"));
  CHECK(farm.run({"watch", "unknown"}).status == 2);
  CHECK(farm.run({"cancel", "unknown"}).status == 2);

  Process impatient(farm, {"watch", id});
  Process patient(farm, {"watch", id});
  const Process worker(farm, kWorker + Arguments{"--name", "rack7"});
  REQUIRE(prints(impatient, "gemm: "));
  REQUIRE(eventually([&] {
    return farm.run({"lookup", "gemm.kern", "--set", "M=1,2"}).status == 0;
  }));
  impatient.signal(SIGINT);
  CHECK(impatient.wait().status == 128 + SIGINT);
  CHECK(farm.job(id).at("state") == "running");
  CHECK_THAT(farm.output({"status"}), has_text("\nrack7"));

  farm.output({"cancel", id});
  CHECK(farm.job(id).at("state") == "cancelled");
  const Finished watched = patient.wait();
  CHECK(watched.status == 1);
  CHECK_THAT(watched.out, has_text("\ngemm[M=1] ") && has_text("\ngemm[M=2] "));
  CHECK_THAT(watched.err, has_text("cancelled"));

  farm.server().signal(SIGTERM);
  const std::vector<Json> log = json_lines(farm.server().wait().err);
  CHECK(std::ranges::any_of(log, [&](const Json& line) { return line.value("job", "") == id; }));
  CHECK(log.back().at("event") == "stopped");
  CHECK(log.back().at("level") == "info");
}

TEST_CASE("SIGTERM waits for the batch that is out, and the next daemon finishes the job") {
  Farm farm({"--drain", "1h"});
  CompileGate::install(farm);
  const Process worker(farm, kWorker);
  const std::string id = farm.submit({"--trials", "20"});
  REQUIRE(eventually([&] { return !farm.database().trials().empty(); }));
  size_t before = 0;
  {
    const CompileGate gate(farm);
    REQUIRE(eventually([&] { return gate.is_reached(); }));
    farm.server().signal(SIGTERM);
    REQUIRE(prints(farm.server(), "draining"));
    before = farm.database().trials().size();
    CHECK_FALSE(farm.server().has_ended());
  }
  CHECK(farm.server().wait().status == 0);
  CHECK(farm.database().trials().size() > before);
  CHECK(farm.database().trials().size() < 20);

  farm.restart();
  CHECK(result(farm, {"watch", id}).at("trials") == 20);
  CHECK(farm.database().trials().size() == 20);
  CHECK_FALSE(has_repeats(farm.database().trials()));

  // A second signal does not wait.
  const CompileGate gate(farm);
  farm.submit({"--set", "M=2"});
  REQUIRE(eventually([&] { return gate.is_reached(); }));
  REQUIRE(eventually([&] {
    farm.server().signal(SIGTERM);
    return farm.server().has_ended();
  }));
  CHECK(farm.server().wait().status == 128 + SIGTERM);
}

TEST_CASE("tokens are made and revoked beside the daemon, which never logs them") {
  Sandbox sandbox;
  const auto create = [&](const std::string& name) {
    return sandbox.output({"token", "create", name, "--role", name, "--db", "daemon.db"});
  };
  sandbox.write("worker.token", create("worker"));
  const Daemon daemon(sandbox, {"--require-tokens"});
  const Process worker(sandbox, kWorker + Arguments{"--token-file", "worker.token"});
  CHECK_THAT(sandbox.run({"status"}).err, has_text("token"));
  const std::string token = create("tune");
  sandbox.environment["KERNTUNE_TOKEN"] = token;
  CHECK(result(sandbox, {"tune", "gemm.kern", "--trials", "1"}).at("status") == "found");
  sandbox.output({"token", "revoke", "tune", "--db", "daemon.db"});
  CHECK(eventually([&] { return sandbox.run({"status"}).status == 1; }));
  const std::string list = sandbox.output({"token", "list", "--json", "--db", "daemon.db"});
  CHECK(json_lines(list).at(0).at("revoked").is_string());
  CHECK(json_lines(list).at(1).at("revoked").is_null());
  CHECK_THAT(list + daemon.process.err(), !has_text(token.substr(0, token.size() - 1)));
}

TEST_CASE("eight warm-ups of one file share one search") {
  Farm farm({"--worker-wait", "5m"});
  farm.write("manifest.json",
             R"({"files": "gemm.kern", "sizes": {"M": [2, 3]}, "devices": "cpu"})");
  std::list<Process> clients;
  for (int i = 0; i < 8; ++i)
    clients.emplace_back(farm, Arguments{"warm", "manifest.json", "--trials", "3", "--json"});
  REQUIRE(eventually([&] { return result(farm, {"status"}).at("jobs").size() == 8; }));
  const Process worker(farm, kWorker);
  for (Process& client : clients) {
    const Finished finished = client.wait();
    CHECK(finished.status == 0);
    CHECK(json_lines(finished.out).at(1).at("schedule") ==
          result(farm, {"lookup", "gemm.kern", "--set", "M=3"}).at("schedule"));
  }
  const Json jobs = result(farm, {"status"}).at("jobs");
  CHECK(std::ranges::count_if(
            jobs, [](const Json& job) { return job.at("merged_with").is_null(); }) == 1);
  CHECK(farm.database().trials().size() == 2 * 3);
}

TEST_CASE("a late warm-up joins the search that is under way") {
  const Farm farm;
  farm.write("manifest.json", R"({"files": "gemm.kern", "devices": "cpu"})");
  const Process worker(farm, kWorker);
  const Process early(farm, {"warm", "manifest.json", "--time", "1h"});
  REQUIRE(eventually([&] { return farm.database().trials().size() > 1; }));
  const Process late(farm, {"warm", "manifest.json", "--time", "1h"});
  REQUIRE(eventually([&] { return result(farm, {"status"}).at("jobs").size() == 2; }));
  const Json jobs = result(farm, {"status"}).at("jobs");
  CHECK(jobs[1].at("merged_with") == jobs[0].at("id"));
}

TEST_CASE("separate commands never run kernels on one device at the same time") {
  Sandbox sandbox;
  // Every call of a candidate first lingers, and logs when it did and for which command.
  sandbox.write("linger.c", R"(#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000 + t.tv_nsec;
}
void linger(void) {
  long start = now();
  usleep(5000);
  int log = open("calls", O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(log, "%ld %ld %d\n", start, now(), getppid());
  close(log);
})");
  REQUIRE(Process(sandbox, {"-c", "-fPIC", "linger.c"}, "cc").wait().status == 0);
  wrap_compiler(sandbox, R"(for word; do case $word in *.c)
  sed -i '$s/{ kt_kernel(/{ void linger(void); linger(); kt_kernel(/' "$word"
  set -- "$@" linger.o
esac; done)");
  std::list<Process> commands;
  for (const std::string size : {"M=1", "M=2", "M=3"}) {
    commands.emplace_back(sandbox, Arguments{"tune", "gemm.kern", "--set", size, "--trials", "3"});
  }
  for (Process& command : commands) CHECK(command.wait().status == 0);

  // Calls are logged as they end, so one that overlaps another starts before the last has ended.
  std::istringstream calls(read_text(sandbox.file("calls")));
  int overlaps = 0;
  int turns = 0;
  int64_t last_end = 0;
  int64_t last_command = 0;
  for (int64_t start = 0, end = 0, command = 0; calls >> start >> end >> command;) {
    overlaps += start < std::exchange(last_end, end) ? 1 : 0;
    turns += command != std::exchange(last_command, command) ? 1 : 0;
  }
  CHECK(overlaps == 0);
  CHECK(turns > 3);
}

TEST_CASE("a frozen command loses the device, and finishes once it is thawed") {
  Sandbox sandbox;
  wrap_compiler(sandbox, R"([ "$1" = -v ] || ! rm armed 2>/dev/null || kill -STOP $PPID)");
  const std::string armed = sandbox.write("armed", "");
  Process frozen(sandbox, {"tune", "gemm.kern", "--trials", "1", "--db", "frozen.db"});
  REQUIRE(eventually([&] { return !std::filesystem::exists(armed); }));
  CHECK(result(sandbox, {"tune", "gemm.kern", "--trials", "1"}).at("status") == "found");
  CHECK_FALSE(frozen.has_ended());
  frozen.signal(SIGCONT);
  CHECK(frozen.wait().status == 0);
  CHECK(Database(sandbox.file("frozen.db")).faults().empty());
}

TEST_CASE("watch names the kernel that is being tuned") {
  Farm farm;
  CompileGate::install(farm);
  const CompileGate gate(farm);
  const Process worker(farm, {"worker", "--device", "cpu"});
  const Process watcher(farm, {"watch", farm.submit({"--trials", "1"})});
  CHECK(eventually([&] { return watcher.err().find("gemm: baseline") != std::string::npos; }));
}

TEST_CASE("a worker's name cannot write to a terminal or forge a line of the log") {
  Farm farm({"--log-format", GENERATE("text", "json")});
  const Process worker(farm, {"worker", "--device", "cpu", "--name", "a\x1b[2J\u009b\nforged"});
  REQUIRE(eventually([&] { return result(farm, {"status"}).at("workers").size() == 1; }));
  for (const std::string& text :
       {farm.output({"status"}), farm.output({"devices"}), farm.server().err()}) {
    CHECK_THAT(text, has_text("x0aforged") && !has_text("\x1b") && !has_text("\u009b"));
  }
}

}  // namespace
}  // namespace kerntune::testing
