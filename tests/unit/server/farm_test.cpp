// Many workers and many clients, and what outlasts their faults.
#include <future>
#include <set>
#include <thread>

#include "server/farm/daemon.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

// Workers that each finish a batch in one step of the clock.
struct Farm {
  Farm(Dispatcher& served, MockClock& mock, int workers) : dispatcher(served), clock(mock) {
    for (int i = 0; i < workers; ++i) {
      requests.push_back({.worker_id = "w" + std::to_string(i), .offer = fake_cpu()});
      held.push_back(dispatcher.poll(requests.back()).batch);
    }
  }

  void step() {
    clock.time += 0.5;
    for (size_t i = 0; i < requests.size(); ++i) {
      PollRequest request = requests[i];
      if (const std::optional<Batch>& batch = held[i]) {
        for (const Trial& trial : batch->trials)
          request.results.push_back({trial.id, timed(time_of(i))});
        if (fails(i))
          request = {request.worker_id,
                     "",
                     request.offer,
                     0,
                     0,
                     {},
                     WorkerFailure{batch->id, "disk full"}};
      }
      held[i] = dispatcher.poll(request).batch;
    }
  }

  JobStatus job(const std::string& id) const {
    const auto jobs = dispatcher.status().jobs();
    return jobs.at(std::ranges::find(jobs, id, &JobStatus::id) - jobs.begin());
  }

  WorkerStatus worker(const std::string& id) const {
    const auto workers = dispatcher.status().workers();
    return workers.at(std::ranges::find(workers, id, &WorkerStatus::id) - workers.begin());
  }

  JobStatus finish(const std::string& id) {
    for (int steps = 0; steps < 500 && job(id).state() <= JobStatus::STATE_RUNNING; ++steps) step();
    return job(id);
  }

  size_t busy() const { return std::ranges::count_if(held, &std::optional<Batch>::has_value); }

  Dispatcher& dispatcher;
  MockClock& clock;
  std::vector<PollRequest> requests;
  std::vector<std::optional<Batch>> held;
  std::function<double(size_t worker)> time_of = [](size_t) { return 10.0; };
  std::function<bool(size_t worker)> fails = [](size_t) { return false; };
};

TuneRequest job_of(int64_t rows, int64_t trials, const std::string& client = "") {
  return {.kernels = {matmul(rows)}, .trials = trials, .detach = true, .client = client};
}

void check_measured_once(Rig& rig, size_t count) {
  std::vector<StoredTrial> trials = rig.store.trials(rig.key());
  std::erase_if(trials, [](const StoredTrial& trial) { return trial.phase == Phase::race; });
  std::set<std::string> schedules;
  for (const StoredTrial& trial : trials) schedules.insert(trial.candidate.schedule);
  CHECK(trials.size() == count);
  CHECK(schedules.size() == count);
}

TEST_CASE("a search spreads over all workers, and its finalists race on one") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 5);
  const std::string id = rig.dispatcher.submit(job_of(64, 21));
  size_t most_busy = 0;
  int races = 0;
  while (farm.job(id).state() <= JobStatus::STATE_RUNNING) {
    farm.step();
    most_busy = std::max(most_busy, farm.busy());
    for (const std::optional<Batch>& batch : farm.held) {
      if (!batch || !batch->race) continue;
      ++races;
      CHECK(farm.busy() == 1);
    }
  }
  CHECK(most_busy == 5);
  CHECK(races == 1);
  check_measured_once(rig, 21);
}

TEST_CASE("baselines of different kernels run side by side") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 3);
  const std::string id = rig.dispatcher.submit(
      {.kernels = {matmul(8), matmul(16), matmul(32)}, .time_limit_seconds = 9});
  farm.step();
  CHECK(farm.busy() == 3);
  const JobStatus done = farm.finish(id);
  CHECK(done.kernels_done() == 3);
  CHECK(done.elapsed_seconds() < 11);
}

TEST_CASE("clients get equal shares, however many jobs each has") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, GENERATE(1, 4));
  std::vector<std::string> many;
  for (int rows : {16, 24, 32}) many.push_back(rig.dispatcher.submit(job_of(rows, 900, "ann")));
  for (int i = 0; i < 6; ++i) farm.step();
  const auto trials_of_many = [&] {
    return farm.job(many[0]).trials() + farm.job(many[1]).trials() + farm.job(many[2]).trials();
  };
  const std::string single = rig.dispatcher.submit(job_of(64, 900, "bob"));
  for (int i = 0; i < 4; ++i) farm.step();
  const int64_t before = trials_of_many() - farm.job(single).trials();
  for (int i = 0; i < 8; ++i) farm.step();
  CHECK(std::abs(trials_of_many() - farm.job(single).trials() - before) <= 8);
}

TEST_CASE("a higher priority goes first, and the other job says why it waits") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 1);
  TuneRequest urgent = job_of(64, 20);
  urgent.priority = 1;
  const std::string first = rig.dispatcher.submit(urgent);
  const std::string second =
      rig.dispatcher.submit({.kernels = {matmul(32)}, .time_limit_seconds = 2, .detach = true});
  farm.step();
  CHECK(farm.job(second).state() == JobStatus::STATE_QUEUED);
  CHECK_THAT(farm.job(second).reason(), has_text(first + " of higher priority"));
  farm.finish(first);
  CHECK(farm.job(second).trials() == 0);
  // Its time did not pass in the queue.
  CHECK(farm.finish(second).trials() > 1);
  urgent.priority = 101;
  CHECK_THROWS_AS(rig.dispatcher.submit(urgent), InputError);
}

TEST_CASE("a job that queued through its time limit does not leave its kernel counted as tuned") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 1);
  TuneRequest urgent = job_of(32, 200);
  urgent.priority = 1;
  rig.dispatcher.submit(urgent);
  const TuneRequest request{.kernels = {matmul()}, .time_limit_seconds = 5};
  CHECK(farm.finish(rig.dispatcher.submit(request)).trials() == 1);
  CHECK(farm.finish(rig.dispatcher.submit(request)).trials() > 1);
}

TEST_CASE("a worker that gets a known candidate wrong is not believed") {
  Rig rig;
  rig.submit({.kernels = {matmul()}, .trials = 4});
  rig.run_batch();
  rig.dispatcher.poll({.worker_id = "other", .offer = fake_cpu(), .active_batch = 1});
  rig.measure = [](int, bool) { return Measurement{Outcome::wrong_result}; };
  rig.run_batch();
  CHECK(rig.batches.back().trials.size() > 1);
  CHECK(rig.store.trials(rig.key()).size() == 1);
}

TEST_CASE("a detached job waits for a worker for as long as it takes") {
  Rig rig;
  const std::string id = rig.dispatcher.submit(
      {.kernels = {matmul()}, .target = {.selector = "cuda:sm_90"}, .detach = true});
  Farm farm(rig.dispatcher, rig.clock, 1);
  for (int i = 0; i < 200; ++i) farm.step();
  CHECK(farm.job(id).state() == JobStatus::STATE_QUEUED);
  CHECK(farm.job(id).reason() == "no worker offers cuda:sm_90");
  rig.dispatcher.stop(id);
  CHECK(farm.job(id).state() == JobStatus::STATE_CANCELLED);
  CHECK(farm.job(id).kernels_done() == 0);
  CHECK_THROWS_AS(rig.dispatcher.stop("unheard-of"), UnknownJobError);
}

TEST_CASE("equal requests merge, and one that is cancelled leaves the others running") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 2);
  std::vector<std::string> ids;
  for (const char* client : {"ann", "bob", "cy"}) {
    ids.push_back(rig.dispatcher.submit(job_of(64, 40), {client, /*is_admin=*/false}));
    farm.step();
  }
  CHECK(farm.job(ids[2]).merged_with() == ids[0]);
  CHECK(farm.job(rig.dispatcher.submit(job_of(32, 40))).merged_with().empty());
  CHECK_THROWS_AS(rig.dispatcher.stop(ids[0], {"bob", /*is_admin=*/false}), PermissionError);
  rig.dispatcher.stop(ids[0], {"ann", /*is_admin=*/false});
  CHECK(farm.finish(ids[1]).state() == JobStatus::STATE_DONE);
  CHECK(farm.job(ids[0]).state() == JobStatus::STATE_CANCELLED);
  check_measured_once(rig, 40);
  for (const std::string& id : ids) {
    Bookmark start;
    const JobUpdate update = rig.dispatcher.collect(id, start);
    CHECK(update.finished);
    CHECK(update.events.back().result().status() == v1::KernelResult::STATUS_FOUND);
  }
}

TEST_CASE("a client's queued work is limited, but the cache still answers it") {
  Rig rig;
  rig.tune({.kernels = {matmul()}, .trials = 2});
  Dispatcher dispatcher(rig.store, rig.clock, {.max_jobs = 2}, [](const LogRecord&) {});
  dispatcher.submit(job_of(8, 5, "ann"));
  const std::string second = dispatcher.submit(job_of(16, 5, "ann"));
  CHECK_THROWS_AS(dispatcher.submit(job_of(32, 5, "ann")), QuotaError);
  CHECK_NOTHROW(dispatcher.submit(job_of(64, 2, "ann")));
  CHECK_NOTHROW(dispatcher.submit(job_of(32, 5, "bob")));
  dispatcher.stop(second);
  CHECK_NOTHROW(dispatcher.submit(job_of(48, 5, "ann")));
}

TEST_CASE("a failing worker's batch goes to another, and it is set aside for a while") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 2);
  farm.fails = [](size_t worker) { return worker == 0; };
  for (int rows : {16, 32, 64})
    CHECK(farm.finish(rig.dispatcher.submit(job_of(rows, 12))).state() == JobStatus::STATE_DONE);
  check_measured_once(rig, 12);
  CHECK(farm.worker("w0").state() == WorkerStatus::STATE_SET_ASIDE);
  CHECK(farm.worker("w0").last_error() == "disk full");
  for (int i = 0; i < 601; ++i) farm.step();
  CHECK(farm.worker("w0").state() == WorkerStatus::STATE_IDLE);
}

TEST_CASE("a worker whose time for a known candidate drifts is set aside") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 3);
  farm.time_of = [](size_t worker) { return worker == 1 ? 20 : worker == 2 ? 12 : 10; };
  CHECK(farm.finish(rig.dispatcher.submit(job_of(64, 150))).state() == JobStatus::STATE_DONE);
  CHECK(farm.worker("w1").state() == WorkerStatus::STATE_SET_ASIDE);
  CHECK_THAT(farm.worker("w1").last_error(), has_text("known to take 10 ms took 20 ms"));
  CHECK(farm.worker("w2").state() == WorkerStatus::STATE_IDLE);
  check_measured_once(rig, 150);
}

TEST_CASE("a job that goes on from stored results probes its workers from the start") {
  Rig rig;
  rig.tune({.kernels = {matmul()}, .trials = 3});
  rig.dispatcher.submit(job_of(64, 20));
  const Farm farm(rig.dispatcher, rig.clock, 1);
  const Batch& batch = farm.held.at(0).value();
  CHECK(batch.trials.at(0).id == batch.id);
  CHECK(batch.trials.at(0).program == rig.lookup().program);
}

TEST_CASE("a candidate that takes workers down is dropped, and the job goes on") {
  Rig rig;
  rig.submit({.kernels = {matmul()}, .trials = 2});
  rig.run_batch();
  const uint64_t killer = rig.poll().batch.value().trials.at(0).id;
  for (int loss = 0; loss < 3; ++loss) {
    CHECK(rig.batches.back().trials.at(0).id == killer);
    rig.wait(kLeaseSeconds + 1);
    if (loss < 2) rig.poll();
  }
  CHECK_THAT(rig.transcript.notices, has_text("The trial is dropped"));
  CHECK(rig.finish().trials == 2);
  for (const StoredTrial& trial : rig.store.trials(rig.key())) CHECK(trial.measurement.ok());
}

TEST_CASE("a server that was held up does not take its workers for lost") {
  Rig rig;
  rig.submit({.kernels = {matmul()}, .trials = 2});
  const Batch batch = rig.poll().batch.value();
  rig.clock.time += 10 * kLeaseSeconds;
  rig.dispatcher.tick();
  CHECK_FALSE(rig.poll(batch.id).abandon);
}

TEST_CASE("the next server resumes a job, and measures nothing twice") {
  Rig rig;
  TuneRequest request = job_of(64, 30);
  request.kernels.insert(request.kernels.begin(), matmul(16));
  request.retune = GENERATE(false, true);
  std::string id;
  JobStatus status;
  int servers = 0;
  for (; status.state() <= JobStatus::STATE_RUNNING; ++servers) {
    REQUIRE(servers < 30);
    Dispatcher dispatcher(rig.store, rig.clock, {.durable = true}, [](const LogRecord&) {});
    if (id.empty()) id = dispatcher.submit(request);
    Farm farm(dispatcher, rig.clock, 2);
    farm.step();
    status = farm.job(id);
  }
  CHECK(servers > 3);
  CHECK(status.state() == JobStatus::STATE_DONE);
  CHECK(status.trials() == 60);
  check_measured_once(rig, 30);
  CHECK(JobStore(rig.store.connection()).all().empty());
}

TEST_CASE("a detached job outwaits a database that refuses writes") {
  Rig rig;
  Farm farm(rig.dispatcher, rig.clock, 2);
  const std::string id = rig.dispatcher.submit(job_of(64, 40));
  for (int i = 0; i < 3; ++i) farm.step();
  Connection other(rig.folder.file("cache.db"), Connection::Mode::read_write);
  other.execute_script(
      "CREATE TRIGGER fault BEFORE INSERT ON trials BEGIN SELECT RAISE(ABORT, 'planted'); END");
  farm.step();
  CHECK_THAT(farm.job(id).reason(), has_text("planted"));
  for (int i = 0; i < 20; ++i) farm.step();
  other.execute_script("DROP TRIGGER fault");
  CHECK(farm.finish(id).state() == JobStatus::STATE_DONE);
  check_measured_once(rig, 40);
}

TEST_CASE("a drain takes the results that are out, and leaves the job stored") {
  Rig rig;
  Dispatcher dispatcher(rig.store, rig.clock, {.durable = true}, [](const LogRecord&) {});
  dispatcher.submit(job_of(64, 100));
  Farm farm(dispatcher, rig.clock, 1);
  farm.step();
  dispatcher.begin_drain();
  CHECK(dispatcher.has_batches_out());
  CHECK_THROWS_AS(dispatcher.submit(job_of(32, 5)), UnavailableError);
  farm.step();
  CHECK_FALSE(dispatcher.has_batches_out());
  check_measured_once(rig, 9);
  CHECK(JobStore(rig.store.connection()).all().size() == 1);
}

TEST_CASE("verifying times the winner again, and removes it only if it is wrong") {
  Rig rig;
  const TuneRequest verify{.kernels = {matmul(), matmul(32)}, .verify = true};
  rig.tune({.kernels = {matmul()}, .trials = 4});
  REQUIRE(rig.served() == 2);

  rig.measure = [](int, bool) { return timed(30); };
  const KernelResult slower = rig.tune(verify);
  CHECK(slower.time_ms == 30);
  CHECK(slower.stored_ms == 9);
  CHECK(rig.transcript.results.at(1).status == ResultStatus::missing);
  CHECK(rig.batches.size() == 1);
  CHECK(rig.lookup().time_ms == 9);

  rig.measure = [](int, bool) { return Measurement{Outcome::wrong_result}; };
  CHECK_THAT(rig.tune(verify).error, has_text("this machine may be at fault"));
  CHECK(rig.served() == 2);

  rig.measure = [](int nth, bool) {
    return nth == 2 ? Measurement{Outcome::wrong_result} : timed(10);
  };
  CHECK_THAT(rig.tune(verify).error,
             has_text("ended with wrong_result") && has_text("no longer served"));
  CHECK(rig.served() != 2);
  CHECK_FALSE(rig.tune({.kernels = {matmul()}, .trials = 4}).cached);
}

void serve_until_drained(Daemon& daemon, const std::string& worker_id) {
  PollRequest request{.worker_id = worker_id, .offer = fake_cpu()};
  try {
    while (true) {
      const auto answer = std::make_shared<std::promise<PollResponse>>();
      daemon.poll(request, [answer](PollResponse response, const std::exception_ptr& error) {
        error ? answer->set_exception(error) : answer->set_value(std::move(response));
      });
      const Batch batch = answer->get_future().get().batch.value_or(Batch{});
      request.results.clear();
      for (const Trial& trial : batch.trials) request.results.push_back({trial.id, timed(10)});
    }
  } catch (const UnavailableError&) {
    return;
  }
}

// Reads and hangs up on a second stream while it waits for the job's end.
ResultStatus tune_and_pry(Daemon& daemon, int64_t rows) {
  const auto ended = std::make_shared<std::promise<void>>();
  const auto id = std::make_shared<std::string>();
  std::future<void> end = ended->get_future();
  daemon.tune({.kernels = {matmul(rows)}, .trials = 40}, {}, [=](const JobUpdate& update) {
    if (id->empty()) *id = update.events.at(0).accepted().job_id();
    if (update.finished) ended->set_value();
  });
  while (end.wait_for(std::chrono::milliseconds(2)) == std::future_status::timeout) {
    daemon.hang_up(daemon.watch(*id, [](const JobUpdate&) {}));
    daemon.status();
    daemon.lookup({{matmul(rows)}});
  }
  return daemon.lookup({{matmul(rows)}}).at(0).status;
}

TEST_CASE("the daemon serves workers and clients on many threads at once", "[threads]") {
  const TempDir folder;
  Daemon daemon(folder.file("cache.db"), /*read_only=*/false, {.durable = true},
                [](const LogRecord&) {});
  CHECK_THROWS_WITH(
      Daemon(folder.file("cache.db"), false, {.durable = true}, [](const LogRecord&) {}),
      has_text("in use by another"));
  std::vector<std::jthread> workers(6);
  for (size_t i = 0; i < workers.size(); ++i)
    workers[i] = std::jthread(serve_until_drained, std::ref(daemon), std::to_string(i));
  std::vector<std::future<ResultStatus>> clients;
  for (int rows : {8, 16, 16, 32, 32, 64})
    clients.push_back(std::async(std::launch::async, tune_and_pry, std::ref(daemon), rows));
  for (std::future<ResultStatus>& client : clients) CHECK(client.get() == ResultStatus::found);
  CHECK(daemon.counters().trials.at(Outcome::ok) >= 4 * 40);
  daemon.drain(1);
}

}  // namespace
}  // namespace kerntune::testing
