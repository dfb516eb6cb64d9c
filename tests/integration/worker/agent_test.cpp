// The real server, store, agent and runner, with a compiler that plants faults in candidates.
#include "worker/agent.h"

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "client/client.h"
#include "server/server.h"
#include "tests/catch.h"
#include "tests/support/devices.h"
#include "tests/support/worker_environment.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// Numbers the candidates it is given. If there is a file fault-N, source N gets it as the body of
// its entry point, and its original is kept as planted-N.
constexpr const char* kPlantingCompiler = R"sh(
here=$(dirname "$0")
for argument; do case $argument in *.c) source=$argument;; esac; done
if [ -n "$source" ] && ! grep -q kt_sound_kernel "$source"; then
  n=0
  until mkdir "$here/turn-$n" 2>/dev/null; do n=$((n + 1)); done
  if [ -f "$here/fault-$n" ]; then
    cp "$source" "$here/planted-$n"
    {
      sed 's/void kerntune_entry(/static void honest(/' "$here/planted-$n"
      echo 'void kerntune_entry(void **a, void *s) { float *x = a[0], *y = a[1];'
      cat "$here/fault-$n"
      echo '}'
    } > "$source"
  fi
fi
exec cc "$@"
)sh";

struct RunningAgent : Agent {
  explicit RunningAgent(const AgentOptions& options) : Agent(options) { start(); }
};

struct Cluster : testing::WorkerEnvironment {
  testing::ScopedVariable compiler{"KERNTUNE_CC", script("cc", kPlantingCompiler)};
  ServerOptions options{.listen = "unix:" + folder.file("socket"),
                        .db_path = folder.file("results.db"),
                        .policy = {.worker_wait_seconds = 60}};
  TuneRequest request{.kernels = {testing::kernel_of(
                          "in X: f32[64, 100]\nout Y: f32[64]\nY[i] = sum(j < 100: X[i, j])")},
                      .target = {.threads = 1},
                      .time_limit_seconds = 300,
                      .trials = 1};

  void plant(int turn, const std::string& body) const {
    folder.write("fault-" + std::to_string(turn), body);
  }

  void wait_for_file(const std::string& name) const {
    for (int i = 0; i < 6000 && !fs::exists(folder.file(name)); ++i) {
      std::this_thread::sleep_for(10ms);
    }
    REQUIRE(fs::exists(folder.file(name)));
  }

  // A candidate that announces itself and then never returns.
  void plant_hang(int turn) const {
    plant(turn, "int creat(const char *, unsigned), pause(void);\ncreat(\"" + folder.file("hung") +
                    "\", 0600); for (;;) pause();");
  }
};

TEST_CASE_METHOD(Cluster, "planted candidates are recorded as their failure and never served") {
  const std::vector<std::string> faults{
      "*(volatile int *)0 = 1;",
      "for (volatile int spin = 1; spin;) {}",
      "int pause(void); for (;;) pause();",
      "honest(a, s); y[5] = __builtin_nanf(\"\");",
      "float all[64]; honest((void *[]){x, all}, s); __builtin_memcpy(y, all, sizeof all / 2);",
      "honest(a, s); y[64] = 0;",
      "honest(a, s); y[63] -= x[6399];",
  };
  const int count = static_cast<int>(faults.size());
  // The baseline is turn 0.
  for (int i = 0; i < count; ++i) plant(i + 1, faults[i]);
  request.trials = count + 4;
  request.trial_timeout_seconds = 3;
  {
    const Server server(options);
    const RunningAgent agent({.server = server.address(), .device = find_device("cpu")});
    const KernelResult tuned = Client(server.address()).tune(request).at(0);
    CAPTURE(tuned.error);
    REQUIRE(tuned.status == ResultStatus::found);
  }

  // What follows comes from the database alone.
  const Server server(options);
  const Client client(server.address());
  const KernelResult served = client.lookup({request.kernels, request.target, true}).at(0);
  REQUIRE(served.program);
  const std::string source = served.program.value_or(Program{}).source;
  for (int turn = 1; turn <= count; ++turn) {
    const std::string planted = testing::read_text(folder.file("planted-" + std::to_string(turn)));
    CHECK_FALSE(planted.empty());
    CHECK_FALSE(planted.starts_with(source));
  }

  std::map<std::string_view, int> outcomes;
  for (const TrialRecord& trial : client.list_trials(request.kernels[0], request.target).trials) {
    if (trial.phase != Phase::race) ++outcomes[name_of(trial.measurement.outcome)];
    if (!trial.measurement.ok()) CHECK(trial.schedule != served.schedule);
  }
  CHECK(outcomes["crash"] == 1);
  CHECK(outcomes["too_slow"] == 1);
  CHECK(outcomes["timeout"] == 1);
  CHECK(outcomes["wrong_result"] == 2);
  CHECK(outcomes["incomplete"] == 1);
  CHECK(outcomes["out_of_bounds"] == 1);
  CHECK(outcomes["ok"] >= 4);
}

TEST_CASE_METHOD(Cluster, "a broken compiler fails the job, and no candidate is blamed") {
  const Server server(options);
  const RunningAgent agent({.server = server.address(), .device = find_device("cpu")});
  const Client client(server.address());
  script("cc", "echo 'omp.h: No such file' >&2\nexit 1\n");
  CHECK_THROWS_WITH(client.tune(request), has_text("omp.h"));
  CHECK(client.list_trials(request.kernels[0], request.target).trials.empty());

  script("cc", kPlantingCompiler);
  CHECK(client.tune(request).at(0).status == ResultStatus::found);
}

TEST_CASE_METHOD(Cluster, "an agent waits for its server, and outlives a restart") {
  const auto log = [&](const std::string&) { folder.write("logged", ""); };
  const RunningAgent agent({.server = options.listen, .device = find_device("cpu"), .log = log});
  wait_for_file("logged");
  request.retune = true;
  for (int life = 0; life < 2; ++life) {
    const Server server(options);
    const KernelResult result = Client(server.address()).tune(request).at(0);
    CHECK(result.status == ResultStatus::found);
    CHECK(result.trials > 0);
  }
}

TEST_CASE_METHOD(Cluster, "an agent stops in mid-trial, and another takes the trial over") {
  plant_hang(0);
  request.trial_timeout_seconds = 3600;
  const Server server(options);
  const Client client(server.address());
  auto job = std::async(std::launch::async, [&] { return client.tune(request); });
  {
    const RunningAgent first({.server = server.address(), .device = find_device("cpu")});
    wait_for_file("hung");
  }
  const RunningAgent second({.server = server.address(), .device = find_device("cpu")});
  CHECK(job.get().at(0).status == ResultStatus::found);
}

TEST_CASE_METHOD(Cluster, "cancelling a job frees an agent from a hung trial") {
  plant_hang(1);
  request.trials = 4;
  request.trial_timeout_seconds = 3600;
  const Server server(options);
  const RunningAgent agent({.server = server.address(), .device = find_device("cpu")});
  const Client client(server.address());
  const TuneObserver cancel{.should_stop = [&] { return fs::exists(folder.file("hung")); }};
  CHECK(client.tune(request, cancel).at(0).status == ResultStatus::found);

  request.trials = 1;
  request.kernels = {testing::kernel_of("out Y: f32[8]\nY[i] = i")};
  CHECK(client.tune(request).at(0).status == ResultStatus::found);
}

}  // namespace
}  // namespace kerntune
