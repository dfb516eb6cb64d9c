// What it costs a daemon to take in a queue of jobs and drain it. The cost of a job should not grow
// with the queue. One worker answers at once, and nothing goes through gRPC.
//
// Usage: queue_bench [JOBS...]
#include <fmt/format.h>

#include <atomic>
#include <ctime>
#include <future>

#include "server/farm/daemon.h"
#include "tests/support/temp_dir.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"

namespace kerntune {
namespace {

constexpr int kClients = 20;

// Each is another kernel, so that none merge, and has only its baseline measured.
TuneRequest job_number(int number, bool detach) {
  const char* text = "kernel scale {\nsize N = 1\nin X: f32[N]\nout Y: f32[N]\nY[n] = X[n] * 2\n}";
  return {.kernels = tunables_of(parse_kernels(text, "<text>", {{"N", 1024 + number}})),
          .trials = 1,
          .detach = detach,
          .client = fmt::format("client-{}", number % kClients)};
}

Batch poll(Daemon& daemon, const PollRequest& request) {
  std::promise<Batch> answer;
  daemon.poll(request, [&](const PollResponse& response, const std::exception_ptr&) {
    answer.set_value(response.batch.value_or(Batch{}));
  });
  return answer.get_future().get();
}

double cpu_seconds_to_drain(int jobs, bool detach) {
  const testing::TempDir folder;
  std::atomic<int> ended = 0;
  Daemon daemon(folder.file("queue.db"), /*read_only=*/false,
                {.durable = true, .worker_wait_seconds = 3600, .max_jobs = jobs},
                [&](const LogRecord& record) { ended += record.event == "job_ended" ? 1 : 0; });
  const std::clock_t start = std::clock();
  for (int i = 0; i < jobs; ++i) daemon.tune(job_number(i, detach), {}, [](const JobUpdate&) {});
  PollRequest request{.worker_id = "worker", .offer = generic_cpu("avx2").value()};
  while (ended < jobs) {
    const Batch batch = poll(daemon, request);
    request.results.clear();
    for (const Trial& trial : batch.trials) request.results.push_back({trial.id, {.time_ms = 1}});
  }
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  if (daemon.counters().jobs_ended[JobStatus::STATE_DONE] != jobs) throw Error("a job failed");
  return seconds;
}

}  // namespace
}  // namespace kerntune

int main(int count, char** arguments) try {
  std::vector<int> lengths;
  for (int i = 1; i < count; ++i) lengths.push_back(std::stoi(arguments[i]));
  if (lengths.empty()) lengths = {100, 1000, 2000, 4000};
  fmt::print("  jobs  detached: CPU s  ms a job  attached: CPU s  ms a job\n");
  for (const int jobs : lengths) {
    fmt::print("{:6}", jobs);
    for (const bool detach : {true, false}) {
      const double seconds = kerntune::cpu_seconds_to_drain(jobs, detach);
      fmt::print("{:17.2f}{:10.2f}", seconds, 1e3 * seconds / jobs);
    }
    fmt::print("\n");
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "queue_bench: %s\nUsage: queue_bench [JOBS...]\n", error.what());
  return 1;
}
