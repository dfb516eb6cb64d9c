// How busy one server keeps many workers, and at what rate of trials it saturates. The workers
// speak the real protocol over loopback, and sleep in place of compiling and timing.
//
// Usage: farm_bench [WORKERS [SECONDS [TRIAL_MS...]]]
#include <fmt/format.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <deque>
#include <thread>

#include "client/client.h"
#include "kerntune/v1/worker.grpc.pb.h"
#include "proto/channel.h"
#include "proto/messages.h"
#include "server/server.h"
#include "tests/support/temp_dir.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;
using Ticks = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr auto kHeartbeat = 250ms;  // As the real worker's.
constexpr auto kWarmUp = 5s;
constexpr int kJobs = 8;
constexpr int kKernelsPerJob = 8;

// In a process of its own, so that its threads and time can be counted.
class ServerProcess {
 public:
  // This process must not have used gRPC yet.
  ServerProcess() {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw Error("cannot make a pipe");
    pid_ = fork();
    if (pid_ < 0) throw Error("cannot fork");
    if (pid_ == 0) serve(ends[1]);
    close(ends[1]);
    address_.resize(64);
    const ssize_t size = read(ends[0], address_.data(), address_.size());
    close(ends[0]);
    if (size <= 0) throw Error("the server did not start");
    address_.resize(size);
  }
  ~ServerProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  const std::string& address() const { return address_; }

  // A line of /proc/PID/status, such as "Threads:".
  long figure(const std::string& name) const {
    const std::string status = testing::read_text(fmt::format("/proc/{}/status", pid_));
    return std::stol(status.substr(status.find(name) + name.size()));
  }

  double cpu_seconds() const {
    clockid_t clock{};
    timespec time{};
    clock_getcpuclockid(pid_, &clock);
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
  }

 private:
  [[noreturn]] void serve(int announcement) const {
    const Server server(
        {.listen = "127.0.0.1:0", .db_path = folder_.file("farm.db"), .policy = {.durable = true}});
    if (write(announcement, server.address().data(), server.address().size()) < 0) _exit(1);
    while (true) pause();
  }

  testing::TempDir folder_;
  pid_t pid_ = 0;
  std::string address_;
};

// What the workers have done so far.
struct Tally {
  std::atomic<int64_t> acknowledged = 0;
  std::atomic<int64_t> failed_calls = 0;
};

class SimulatedWorker {
 public:
  SimulatedWorker(const std::string& address, int number, Ticks::duration trial, Tally& tally)
      : server_(address, {}, /*use_proxy=*/false), trial_(trial), tally_(tally) {
    const std::string name = fmt::format("worker-{}", number);
    request_ = to_message(
        PollRequest{.worker_id = name, .worker_name = name, .offer = generic_cpu("avx2").value()});
  }

  bool is_busy() const { return Ticks::now() < busy_until_.load(); }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const v1::PollResponse response = poll(0, stop);
      if (response.has_batch()) measure(response.batch(), stop);
    }
  }

 private:
  v1::PollResponse poll(uint64_t active_batch, const std::stop_token& stop) {
    request_.set_active_batch(active_batch);
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    v1::PollResponse response;
    if (stub_.Poll(&context, request_, &response).ok()) {
      tally_.acknowledged += request_.results_size();
      request_.clear_results();
    } else if (!stop.stop_requested()) {
      ++tally_.failed_calls;
    }
    return response;
  }

  // A real worker measures on another thread, so a heartbeat does not hold up a trial. Here a slow
  // one may put off the next request for work, but the time past the batch's end is not counted
  // busy.
  void measure(const v1::Batch& batch, const std::stop_token& stop) {
    int trials = batch.trials_size();
    if (batch.budget_seconds() > 0 && !batch.race()) {
      const double affordable = std::ceil(Seconds(batch.budget_seconds()) / trial_);
      trials = static_cast<int>(std::clamp<double>(affordable, 1, trials));
    }
    const Ticks::time_point start = Ticks::now();
    const Ticks::time_point end = start + trials * trial_;
    busy_until_ = end;
    int reported = 0;
    for (bool ended = false; !ended && !stop.stop_requested();) {
      std::this_thread::sleep_until(std::min(end, Ticks::now() + kHeartbeat));
      ended = Ticks::now() >= end;
      const int64_t done = ended ? trials : batch.race() ? 0 : (Ticks::now() - start) / trial_;
      for (; reported < std::min<int64_t>(done, trials); ++reported)
        add_result(batch.trials(reported));
      if (!ended && poll(batch.id(), stop).abandon()) break;
    }
    busy_until_ = Ticks::now();
  }

  // Each program has a time of its own, and always the same.
  void add_result(const v1::Trial& trial) {
    v1::TrialResult& result = *request_.add_results();
    result.set_trial_id(trial.id());
    const double time_ms = 1 + std::hash<std::string>()(trial.program().source()) % 1000 / 1000.0;
    *result.mutable_measurement() = to_message(Measurement{.time_ms = time_ms, .runs = 5});
  }

  ServerChannel server_;
  v1::Dispatch::Stub stub_{server_.channel()};
  Ticks::duration trial_;
  Tally& tally_;
  v1::PollRequest request_;
  std::atomic<Ticks::time_point> busy_until_;
};

void submit_jobs(const Client& client) {
  const char* text = R"(kernel matmul {
    size M = 64
    in A: f32[M, 256]
    in B: f32[256, 256]
    out C: f32[M, 256]
    C[i, j] = sum(k < 256: A[i, k] * B[k, j])
  })";
  for (int job = 0; job < kJobs; ++job) {
    TuneRequest request{.time_limit_seconds = 3600, .client = fmt::format("client-{}", job)};
    for (int kernel = 1; kernel <= kKernelsPerJob; ++kernel) {
      const int64_t rows = 16 * (job * kKernelsPerJob + kernel);
      request.kernels.push_back(parse_kernels(text, "<text>", {{"M", rows}}).at(0));
    }
    client.submit(request);
  }
}

void run(const ServerProcess& server, int worker_count, Seconds window,
         std::chrono::milliseconds trial) {
  submit_jobs(Client(server.address()));
  const long threads_before = server.figure("Threads:");
  Tally tally;
  std::deque<SimulatedWorker> workers;
  std::vector<std::jthread> threads;
  for (int i = 0; i < worker_count; ++i) {
    SimulatedWorker& worker = workers.emplace_back(server.address(), i, trial, tally);
    threads.emplace_back(std::bind_front(&SimulatedWorker::run, &worker));
  }
  std::this_thread::sleep_for(kWarmUp);

  const Ticks::time_point start = Ticks::now();
  const int64_t trials_before = tally.acknowledged;
  const double cpu_before = server.cpu_seconds();
  int64_t samples = 0;
  int64_t busy = 0;
  for (; Ticks::now() - start < window; std::this_thread::sleep_for(10ms)) {
    busy += std::ranges::count_if(workers, &SimulatedWorker::is_busy);
    samples += worker_count;
  }
  const double seconds = Seconds(Ticks::now() - start).count();
  fmt::print("{:8} {:6.1f}% {:9.0f} {:11.2f} {:6} -> {:<3} {:5} {:12}\n", trial.count(),
             100.0 * busy / samples, (tally.acknowledged - trials_before) / seconds,
             (server.cpu_seconds() - cpu_before) / seconds, threads_before,
             server.figure("Threads:"), server.figure("VmHWM:") / 1024, tally.failed_calls.load());
  std::fflush(stdout);
  for (std::jthread& thread : threads) thread.request_stop();
}

}  // namespace
}  // namespace kerntune

int main(int count, char** arguments) try {
  using namespace kerntune;
  const int workers = count > 1 ? std::stoi(arguments[1]) : 256;
  const Seconds window(count > 2 ? std::stod(arguments[2]) : 15);
  std::vector<int> trials_ms;
  for (int i = 3; i < count; ++i) trials_ms.push_back(std::stoi(arguments[i]));
  if (trials_ms.empty()) trials_ms = {500, 250, 100, 20};
  if (workers < 1 || window <= 0s || std::ranges::min(trials_ms) < 1) {
    throw InputError("the numbers must be positive");
  }

  // Each run gets a fresh server, and all must be forked before the first uses gRPC.
  std::deque<ServerProcess> servers(trials_ms.size());
  fmt::print("trial ms    busy  trials/s  server CPUs       threads    MB failed calls\n");
  for (const int trial_ms : trials_ms) {
    run(servers.front(), workers, window, std::chrono::milliseconds(trial_ms));
    servers.pop_front();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "farm_bench: %s\nUsage: farm_bench [WORKERS [SECONDS [TRIAL_MS...]]]\n",
               error.what());
  return 1;
}
