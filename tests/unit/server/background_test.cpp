// What the daemon does while code is generated or its database is locked. The kernel here is no
// formula, so these cases also show that the server needs only a Tunable.
#include <future>
#include <latch>
#include <thread>

#include "server/farm/daemon.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

// Its candidates are the values of one macro. It calls `on_generate` before it makes any code.
class Macro final : public TunableKind {
 public:
  explicit Macro(std::function<void()> on_generate) : on_generate_(std::move(on_generate)) {}

  const std::string& name() const override { return answers_.name; }
  const std::vector<Size>& sizes() const override { return answers_.sizes; }
  int64_t repeat() const override { return 1; }
  std::string key() const override { return std::string(64, 'a'); }
  bool equals(const TunableKind& other) const override { return this == &other; }
  std::string text() const override { return "TILE"; }
  const Kernel& formula() const override { return answers_; }

  CandidateSpace candidates(const Target&, const SearchOptions&) const override {
    return {.space = {{{"TILE", {0, 1, 2, 3, 4}}},
                      [](const Point& point) { return std::to_string(point[0]); },
                      {{0}}},
            .values_at =
                [](const Point& point) {
                  return KnobValues{{"TILE", point[0]}};
                },
            .baseline = {"0", {{"TILE", 0}}}};
  }
  Program program(const Target&, std::string_view schedule) const override {
    on_generate_();
    return {"#define TILE " + std::string(schedule)};
  }
  Candidate checked(const Target&, const Candidate& candidate) const override { return candidate; }
  Candidate named(const Candidate& candidate) const override { return candidate; }

  Likeness likeness() const override { return {}; }
  Candidate adapted(const Target&, const Candidate&) const override { return {"0"}; }
  Work work() const override { return {1, 1}; }
  double least_ms(const Roofline&) const override { return 0; }
  bool is_bound_by_peak() const override { return false; }
  double unavoidable_ms(double) const override { return 0; }
  int oldest_checker() const override { return 1; }

 private:
  Kernel answers_ = matmul();
  std::function<void()> on_generate_;
};

Tunable macro(std::function<void()> on_generate = [] {}) {
  return Tunable(std::make_shared<Macro>(std::move(on_generate)));
}

TEST_CASE("a kernel that is no formula is searched, stored and looked up") {
  Rig rig;
  const KernelResult result = rig.tune({.kernels = {macro()}, .trials = 50});
  CHECK(result.trials == 5);
  CHECK(result.time_ms == 9);
  const KernelResult found = look_up({{macro()}, {}, true}, {}, rig.store).at(0);
  CHECK(found.program.value().source == "#define TILE " + std::to_string(result.config.at("TILE")));
  CHECK(rig.tune({.kernels = {macro()}, .trials = 50}).cached);
}

// A dispatcher whose slow work waits until the test lets it run.
struct Deferring : Rig {
  std::vector<std::function<void()>> waiting;
  Dispatcher farm{store,
                  clock,
                  {},
                  [](const LogRecord&) {},
                  [this](std::function<void()> work) { waiting.push_back(std::move(work)); }};

  std::optional<Batch> ask(const std::string& id) {
    return farm.poll({.worker_id = id, .offer = fake_cpu()}).batch;
  }
  void catch_up() {
    for (const std::function<void()>& work : std::exchange(waiting, {})) work();
  }
};

TEST_CASE_METHOD(Deferring, "a worker waits for the batch that it asked for") {
  for (const int rows : {16, 32}) farm.submit({.kernels = {matmul(rows)}, .trials = 4});
  CHECK_FALSE(ask("first"));
  CHECK_FALSE(farm.claim("first"));
  CHECK(waiting.size() == 1);
  CHECK_FALSE(ask("second"));
  CHECK(waiting.size() == 2);
  catch_up();
  CHECK_FALSE(farm.claim("second").value().kernel == farm.claim("first").value().kernel);
}

TEST_CASE_METHOD(Deferring, "a job keeps its priority while its batch is prepared") {
  farm.submit({.kernels = {matmul(16)}, .trials = 4});
  const std::string urgent = farm.submit({.kernels = {matmul(32)}, .trials = 4, .priority = 1});
  CHECK_FALSE(ask("first"));
  CHECK_FALSE(ask("second"));
  CHECK(waiting.size() == 1);
  // The work outlives its job.
  farm.stop(urgent);
  CHECK_FALSE(farm.claim("first"));
  catch_up();
  CHECK(farm.claim("first").value().kernel == matmul(16));
}

TEST_CASE_METHOD(Deferring, "a batch that was prepared for a worker that left goes to another") {
  farm.submit({.kernels = {matmul()}, .trials = 4});
  CHECK_FALSE(ask("first"));
  farm.hang_up("first");
  catch_up();
  CHECK(ask("second"));
  CHECK(waiting.empty());
}

TEST_CASE_METHOD(Deferring, "the time without a worker is no part of a batch's cost") {
  const auto trials_after = [&](double outage, int64_t rows) {
    farm.submit({.kernels = {matmul(rows)}, .time_limit_seconds = 1000});
    std::optional<Batch> batch;
    for (const double wait : {0.0, outage, 0.0}) {
      PollRequest request{.worker_id = "first", .offer = fake_cpu()};
      for (const Trial& trial : batch.value_or(Batch{}).trials)
        request.results.push_back({trial.id, timed(10)});
      batch = farm.poll(request).batch;
      farm.hang_up("first");
      clock.time += wait;
      for (int asks = 0; !batch && asks < 5; ++asks) {
        catch_up();
        batch = ask("first");
      }
      clock.time += 0.1;
    }
    farm.stop(farm.status().jobs().rbegin()->id());
    return batch.value().trials.size();
  };
  const size_t usual = trials_after(0, 16);
  CHECK(usual > 1);
  CHECK(trials_after(60, 32) == usual);
}

std::future<PollResponse> poll(Daemon& daemon, const std::string& worker_id) {
  const auto answer = std::make_shared<std::promise<PollResponse>>();
  std::future<PollResponse> response = answer->get_future();
  daemon.poll({.worker_id = worker_id, .offer = fake_cpu()},
              [answer](PollResponse given, const std::exception_ptr&) {
                answer->set_value(std::move(given));
              });
  return response;
}

Batch await_batch(Daemon& daemon, const std::string& worker_id) {
  while (true) {
    if (std::optional<Batch> batch = poll(daemon, worker_id).get().batch) return *batch;
  }
}

TEST_CASE("the daemon serves others while one job's code is generated", "[threads]") {
  const TempDir folder;
  std::latch begun(1);
  std::latch released(1);
  Daemon daemon(folder.file("cache.db"), /*read_only=*/false, {}, [](const LogRecord&) {});
  const Tunable slow = macro([&] {
    begun.count_down();
    released.wait();
  });
  daemon.tune({.kernels = {slow}, .trials = 1, .detach = true}, {}, [](const JobUpdate&) {});
  poll(daemon, "first");
  begun.wait();

  daemon.tune({.kernels = {matmul()}, .trials = 1, .detach = true}, {}, [](const JobUpdate&) {});
  CHECK(await_batch(daemon, "second").kernel == matmul());
  CHECK(daemon.status().jobs().at(0).state() == JobStatus::STATE_RUNNING);
  released.count_down();
  CHECK(await_batch(daemon, "first").kernel == slow);
}

TEST_CASE("status answers while the daemon waits for its database", "[threads]") {
  const TempDir folder;
  Daemon daemon(folder.file("cache.db"), /*read_only=*/false, {.durable = true},
                [](const LogRecord&) {});
  const auto submit = [&](int64_t rows) {
    daemon.tune({.kernels = {matmul(rows)}, .detach = true}, {}, [](const JobUpdate&) {});
  };
  submit(16);  // No snapshot has it yet.

  Store other(folder.file("cache.db"));
  Transaction lock = other.transaction();
  std::future<void> blocked = std::async(std::launch::async, submit, 32);
  const auto is_blocked = [&] {
    return blocked.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout;
  };
  FarmStatus status;
  while (status.age_seconds() == 0 && is_blocked()) status = daemon.status();
  CHECK(is_blocked());
  CHECK(status.jobs_size() == 1);
  lock.commit();
  blocked.get();
}

}  // namespace
}  // namespace kerntune::testing
