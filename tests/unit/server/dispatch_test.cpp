// How jobs find workers, and outlive them.
#include "server/cache/device_selector.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

TuneRequest on(const TargetQuery& query) {
  return {.kernels = {matmul()}, .target = query, .trials = 3};
}

TEST_CASE("device selectors") {
  const Target cpu = fake_cpu("AMD EPYC 9654");
  for (const char* text : {"", "cpu", "CPU", "cpu:0", "cpu:avx2", "cpu:epyc", "cpu:9654"}) {
    CHECK(DeviceSelector(text).matches(cpu, 0));
  }
  for (const char* text : {"cuda", "cpu:1", "cpu:96", "cpu:avx512", "cpu:Xeon"}) {
    CHECK_FALSE(DeviceSelector(text).matches(cpu, 0));
  }
  CHECK_THROWS_AS(DeviceSelector("gpu:0"), InputError);
}

TEST_CASE("a job says that it waits for a worker, then fails naming the selector") {
  Rig rig;
  rig.submit(on({.selector = "cpu:Xeon"}));
  CHECK_FALSE(rig.poll().batch);
  rig.wait(2);
  CHECK_THAT(rig.transcript.notices, has_text("no worker offers cpu:Xeon"));
  CHECK_FALSE(rig.transcript.finished);
  rig.wait(Rig::kWorkerWait);
  CHECK_THAT(rig.transcript.error, has_text("no worker offers cpu:Xeon"));
}

TEST_CASE("a waiting job takes the target of the worker that comes") {
  Rig rig;
  rig.tune(on({}));
  rig.wait(kLeaseSeconds + 1);
  rig.submit({.kernels = {matmul(), matmul(32)}, .trials = 3});
  rig.wait(3);
  rig.worker.offer = fake_cpu("Fake Xeon", 4);
  const KernelResult result = rig.finish();
  CHECK_FALSE(result.cached);
  CHECK(result.target == rig.worker.offer);
  CHECK(rig.transcript.results.size() == 2);
}

TEST_CASE("a result from another target is a miss") {
  Rig rig;
  rig.tune(on({.threads = 1}));
  CHECK(rig.batches.at(0).target.threads == 1);
  rig.wait(GENERATE(0.0, kLeaseSeconds + 1));
  Target other_compiler = fake_cpu();
  other_compiler.compiler = "clang 14.0.6";
  const auto is_hit = [&](const TargetQuery& query) {
    return rig.lookup(query).status == ResultStatus::found;
  };
  CHECK(is_hit({.selector = "cpu:EPYC", .threads = 1}));
  CHECK(is_hit({.exact = fake_cpu(), .threads = 1}));
  CHECK_FALSE(is_hit({}));
  CHECK_FALSE(is_hit({.threads = 1, .cache = CacheMode::cold}));
  CHECK_FALSE(is_hit({.exact = other_compiler, .threads = 1}));
  CHECK_FALSE(rig.lookup({.selector = "cuda"}).target);
}

TEST_CASE("the most recently seen device answers a look-up") {
  Rig rig;
  for (const char* model : {"Fake EPYC", "Fake Xeon", "Fake EPYC"}) {
    rig.worker.offer = fake_cpu(model);
    rig.poll();
    rig.tune(on({}));
    rig.wait(kLeaseSeconds + 1);
    CHECK(rig.lookup({.selector = "cpu"}).target.value().model == model);
  }
  CHECK(rig.lookup({.selector = "cpu:Xeon"}).status == ResultStatus::found);
  rig.poll();
  const std::vector<Device> devices = list_devices(rig.dispatcher.live_devices(), rig.store);
  REQUIRE(devices.size() == 2);
  CHECK(devices[0].worker == "first");
  CHECK(devices[1].worker.empty());
}

TEST_CASE("a GPU is the best on offer, with a cold cache and no threads") {
  Rig rig;
  rig.worker.offer = generic_cuda(90);
  rig.poll();
  rig.dispatcher.poll({.worker_id = "later", .offer = fake_cpu()});
  CHECK(rig.tune(on({.threads = 8})).target == generic_cuda(90));
  CHECK(rig.lookup({.selector = "cpu"}).target == fake_cpu());
  rig.wait(kLeaseSeconds + 1);
  CHECK(rig.lookup({.selector = "cuda:sm_90"}).status == ResultStatus::found);
}

TEST_CASE("an OpenCL device that is really a CPU comes last, and keeps its warm cache") {
  Rig rig;
  rig.dispatcher.poll({.worker_id = "earlier", .offer = fake_cpu()});
  rig.worker.offer = generic_gpu("opencl").value();
  rig.worker.offer.cache = CacheMode::warm;
  rig.poll();
  CHECK(rig.lookup().target == fake_cpu());
  rig.tune(on({.selector = "opencl"}));
  rig.wait(kLeaseSeconds + 1);
  CHECK(rig.lookup({.selector = "opencl"}).status == ResultStatus::found);
}

TEST_CASE("a result with TF32 answers only those who ask for it") {
  Rig rig;
  rig.worker.offer = generic_cuda(90);
  rig.tune(on({.tf32 = true}));
  CHECK(rig.batches.at(0).target.tf32);
  rig.wait(GENERATE(0.0, kLeaseSeconds + 1));
  CHECK(rig.lookup({.tf32 = true}).status == ResultStatus::found);
  CHECK(rig.lookup({.selector = "cuda"}).status == ResultStatus::missing);
  CHECK(rig.lookup({.exact = generic_cuda(90)}).status == ResultStatus::missing);
  CHECK_THROWS_AS(rig.lookup({.selector = "opencl", .tf32 = true}), InputError);
  CHECK_THROWS_AS(rig.lookup({.exact = fake_cpu(), .tf32 = true}), InputError);
}

TEST_CASE("a GPU's worker gets large batches, and may skip only a search's candidates") {
  Rig rig;
  rig.worker.offer = generic_cuda(90);
  const KernelResult result = rig.tune({.kernels = {matmul()}, .trials = 33});
  REQUIRE(rig.batches.size() == 3);
  CHECK(rig.batches[1].trials.size() == 32);
  for (size_t i = 0; i < 3; ++i) CHECK(rig.batches[i].may_skip == (i == 1));

  rig.tune({.kernels = {matmul()}, .search = {.schedule = result.schedule}, .retune = true});
  CHECK(std::ranges::none_of(rig.batches, &Batch::may_skip));
}

TEST_CASE("a worker with too few cores serves only if none has enough") {
  Rig rig;
  rig.tune(on({.threads = 4}));
  CHECK_THAT(rig.transcript.notices, has_text("4 threads will share the worker's 2 cores"));
  const PollRequest large{.worker_id = "w2", .offer = fake_cpu("Fake EPYC", 8)};
  rig.dispatcher.poll(large);
  rig.submit(on({.threads = 8}));
  CHECK_FALSE(rig.poll().batch);
  CHECK(rig.dispatcher.poll(large).batch);
}

TEST_CASE("a lost worker's trial goes to another, and the first result wins") {
  Rig rig;
  rig.submit(on({}));
  const Batch lost = rig.poll().batch.value();
  const uint64_t trial = lost.trials.at(0).id;
  rig.worker.worker_id = "w2";
  CHECK_FALSE(rig.poll().batch);
  rig.wait(kLeaseSeconds + 1);
  CHECK_THAT(rig.transcript.notices, has_text("lost worker first"));
  const Batch again = rig.poll().batch.value();
  CHECK(again.trials.at(0).id == trial);

  rig.worker.worker_id = "w1";
  CHECK(rig.poll(lost.id, {{trial, timed(7)}}).abandon);
  rig.worker.worker_id = "w2";
  rig.poll(again.id, {{trial, timed(8)}, {trial, timed(8)}});
  const std::vector<StoredTrial> stored = rig.store.trials(rig.key());
  REQUIRE(stored.size() == 1);
  CHECK(stored[0].measurement.time_ms == 7);
  CHECK(rig.finish().trials == 3);
}

TEST_CASE("a trial is requeued only so often, and is not blamed") {
  Rig rig;
  rig.submit(on({}));
  for (int loss = 0; loss < 3; ++loss) {
    CHECK(rig.poll().batch);
    rig.wait(kLeaseSeconds + 1);
  }
  CHECK_THAT(rig.transcript.results.at(0).error, has_text("lost a worker 3 times"));
  CHECK(rig.store.trials(rig.key()).empty());
}

TEST_CASE("trials that are handed back are leased again") {
  Rig rig;
  rig.submit(on({}));
  rig.run_batch();
  const Batch batch = rig.poll().batch.value();
  REQUIRE(batch.trials.size() == 2);
  rig.worker.leaving = true;
  CHECK_FALSE(rig.poll(0, {{batch.trials[0].id, timed(9)}}).batch);
  CHECK(rig.dispatcher.live_devices().empty());
  rig.worker.leaving = false;
  CHECK(rig.poll().batch.value().trials.at(0).id == batch.trials[1].id);
}

TEST_CASE("a worker's own failure fails the job and is not stored") {
  Rig rig;
  rig.submit(on({}));
  rig.worker.failure = {rig.poll().batch.value().id, "no C compiler"};
  rig.poll();
  CHECK_THAT(rig.transcript.error, has_text("no C compiler"));
  CHECK(rig.store.trials(rig.key()).empty());
  // A failure that is sent again does not touch the next job.
  CHECK(rig.tune(on({})).status == ResultStatus::found);
}

TEST_CASE("a kernel that a worker cannot check fails alone, and is not cached") {
  Rig rig;
  rig.submit({.kernels = {matmul(32), matmul()}, .trials = 3});
  rig.worker.failure = {rig.poll().batch.value().id, "not enough memory", /*kernel_only=*/true};
  const KernelResult refused = rig.finish();
  CHECK(refused.status == ResultStatus::failed);
  CHECK_THAT(refused.error, has_text("not enough memory"));
  CHECK(rig.transcript.results.at(1).trials == 3);
  CHECK(rig.tune({.kernels = {matmul(32)}, .trials = 3}).trials == 3);
}

TEST_CASE("the log tells of workers and jobs") {
  Rig rig;
  rig.tune(on({}));
  rig.wait(2 * kLeaseSeconds);
  CHECK_THAT(rig.log, has_text("worker first joined") && has_text("job " + rig.job + " accepted") &&
                          has_text("job " + rig.job + " done") &&
                          has_text("worker first was lost"));
}

TEST_CASE("a failed commit fails the job and stores no part of it") {
  Rig rig;
  Connection other(rig.folder.file("cache.db"), Connection::Mode::read_write);
  other.execute_script(
      "CREATE TRIGGER fault BEFORE INSERT ON winners BEGIN SELECT RAISE(ABORT, 'planted'); END");
  CHECK_THROWS_WITH(rig.tune(on({})), has_text("cache.db") && has_text("planted"));
  CHECK(rig.store.trials(rig.key()).empty());
  other.execute_script("DROP TRIGGER fault");
  CHECK(rig.tune(on({})).status == ResultStatus::found);
}

TEST_CASE("jobs take turns on one worker") {
  Rig rig;
  rig.dispatcher.submit({.kernels = {matmul(32)}, .trials = 100});
  rig.tune(on({}));
  REQUIRE(rig.batches.size() >= 4);
  for (size_t i = 0; i < 4; ++i) CHECK(rig.batches[i].kernel == matmul(i % 2 == 0 ? 64 : 32));
}

}  // namespace
}  // namespace kerntune::testing
