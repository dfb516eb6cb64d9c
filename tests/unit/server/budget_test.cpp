// Where a job's time goes, and what it learns from the cache.
#include "server/tuning/related_searches.h"
#include "server/tuning/stall.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/pipeline/least_time.h"
#include "tuner/tunable/roofline_probe.h"

namespace kerntune::testing {
namespace {

size_t survey_batches(const Rig& rig) {
  return std::ranges::count_if(rig.batches,
                               [](const Batch& batch) { return batch.kernel->name() != "matmul"; });
}

TEST_CASE("time goes to the kernel whose repeats have the most to gain") {
  Rig rig;
  TuneRequest request{.kernels = {matmul(64), matmul(65), matmul(66)}, .time_limit_seconds = 12};
  // Equal kernels add their repeats.
  if (GENERATE(true, false)) {
    Kernel repeated = matmul(65);
    repeated.repeat = 30;
    request.kernels[1] = repeated;
  } else {
    request.kernels.insert(request.kernels.end(), 29, matmul(65));
  }
  rig.tune(request);
  const std::vector<KernelResult>& results = rig.transcript.results;
  CHECK(results.at(1).trials > 2 * results[0].trials);
  CHECK(results[1].trials > 2 * results.at(2).trials);
  CHECK(results[0].trials >= 8);
}

TEST_CASE("a search stalls after both many trials and much of its time without a gain") {
  Stall stall;
  stall.note(1, 0, 10);
  stall.note(500, 0.2, 9.9);
  CHECK(stall.fraction(0) < 1);
  stall.note(20, 0.9, 9.9);
  CHECK(stall.fraction(0) < 1);
  CHECK(stall.fraction(/*least_ms=*/9.5) >= 1);
  CHECK(stall.fraction(/*least_ms=*/10) < 1);
  stall.note(500, 0.9, 9.9);
  CHECK(stall.fraction(0) >= 1);
  stall.note(501, 0.9, 9);
  CHECK(stall.fraction(0) == 0);
}

TEST_CASE("a kernel at the roofline ends early and counts as tuned, unless trials were asked for") {
  Rig rig;
  rig.measure = [](int, bool) { return timed(10); };
  rig.tune({.kernels = {matmul(8)}, .trials = 1});
  rig.store.set_roofline(rig.key().target, {.gflops = 2.0 * 64 * 64 * 64 / 9.9e6});
  const TuneRequest request{.kernels = {matmul()}, .time_limit_seconds = 100};
  CHECK(rig.tune(request).trials < 25);
  CHECK(survey_batches(rig) == 0);
  CHECK(rig.tune(request).cached);
  CHECK(rig.tune({.kernels = {matmul()}, .trials = 40, .retune = true}).trials == 40);
}

TEST_CASE("the first long job on a target measures its roofline") {
  Rig rig;
  rig.trial_seconds = [](const Kernel&) { return 1; };
  rig.tune({.kernels = {matmul(8)}, .time_limit_seconds = 5});
  CHECK(rig.store.roofline(rig.key().target).empty());
  rig.tune({.kernels = {matmul(16)}, .time_limit_seconds = 29.9});
  CHECK(survey_batches(rig) == 4);
  const Roofline roofline = rig.store.roofline(rig.key().target);
  CHECK(roofline.gflops > 0);
  CHECK(roofline.gbps.at(64 << 20) == Approx((64 << 20) / 10e6).epsilon(0.05));
  const KernelResult result = rig.tune({.kernels = {matmul(32)}, .time_limit_seconds = 30});
  CHECK(survey_batches(rig) == 0);
  CHECK(result.roofline_ms == Approx(2.0 * 32 * 64 * 64 / roofline.gflops / 1e6));
  CHECK(rig.lookup().roofline_ms == Approx(2.0 * 64 * 64 * 64 / roofline.gflops / 1e6));

  const double time_ms = GENERATE(5.0, 20.0);
  rig.measure = [&](int, bool) { return timed(time_ms); };
  rig.tune({.kernels = {matmul(32)}, .time_limit_seconds = 30, .retune = true});
  CHECK((rig.store.roofline(rig.key().target) == roofline) == (time_ms > 10));
}

TEST_CASE("a survey with a gap is not stored") {
  Rig rig;
  rig.trial_seconds = [](const Kernel&) { return 1; };
  rig.measure = [&](int, bool) {
    return rig.batches.back().kernel->name() == "arithmetic" ? Measurement{Outcome::timeout}
                                                             : timed(9);
  };
  CHECK(rig.tune({.kernels = {matmul()}, .time_limit_seconds = 30}).time_ms == 9);
  CHECK(rig.store.roofline(rig.key().target).empty());
}

TEST_CASE("every kind of target can be surveyed") {
  for (const std::optional<Target>& target :
       {generic_cpu("avx512"), generic_cpu("neon"), generic_cpu("sse2"), generic_gpu("sm_90"),
        generic_gpu("opencl")}) {
    for (const RooflineProbe& probe : roofline_probes(target.value())) {
      const Candidate first =
          KernelSearch(probe.kernel, *target, {.space = probe.space}).ask().value();
      CHECK_FALSE(probe.kernel->program(*target, first.schedule).source.empty());
    }
  }
}

TEST_CASE("the roofline's bound is by arithmetic or by memory, whichever is slower") {
  const double operations = 2.0 * 64 * 64 * 64;
  const double bytes = 3.0 * 64 * 64 * 4;
  CHECK(least_ms(matmul(), {}) == 0);
  CHECK(least_ms(matmul(), {1, {{1000, 100}}}) == Approx(operations / 1e6));
  CHECK(least_ms(matmul(), {1000, {{10, 50}, {1000, 2}, {1 << 20, 1}}}) == Approx(bytes / 2e6));
  // Smaller data than any that was measured may be in a faster cache.
  CHECK(least_ms(matmul(), {0, {{1 << 20, 1}}}) == 0);
}

TEST_CASE("the roofline's bound counts a repeated reduction once") {
  const Kernel kernel = parse_kernels(R"(kernel k {
    in A: f32[16, 64]
    out Y: f32[256]
    Y[i] = sum(k < 64: A[i // 16, k])
  })")[0];
  CHECK(least_ms(kernel, {.gflops = 1}) == Approx(16 * 64 / 1e6));
}

TEST_CASE("a search starts from the winner of a similar shape, or of another device") {
  Rig rig;
  rig.measure = [](int nth, bool) { return timed(nth == 20 ? 1 : 10); };
  const KernelResult first =
      rig.tune({.kernels = {matmul(512)}, .trials = 25, .search = {.strategy = "random"}});
  REQUIRE(first.time_ms == 1);

  const bool moves = GENERATE(false, true);
  const Kernel next = matmul(moves ? 512 : 640);
  if (moves) {
    rig.wait(kLeaseSeconds + 1);
    rig.worker = {.worker_id = "w2", .worker_name = "second", .offer = fake_cpu("Fake Xeon")};
  }
  rig.poll();
  REQUIRE(related_searches(rig.store, next, rig.worker.offer).size() == 1);
  rig.measure = [](int, bool) { return timed(7); };
  CHECK(rig.tune({.kernels = {next}, .trials = 2}).time_ms == 7);
  const CacheKey key{kernel_key(next), target_key(rig.worker.offer)};
  CHECK(Tunable(next)->named(rig.store.trials(key).at(1).candidate).config == first.config);
  CHECK(related_searches(rig.store, next, generic_cuda(80)).empty());
}

TEST_CASE("a winner keeps the spread of its race") {
  Rig rig;
  rig.measure = [](int nth, bool race) {
    return Measurement{.time_ms = nth == 1 ? 9.0 : 10.0, .runs = 3, .spread = race ? 0.04 : 0};
  };
  CHECK(rig.tune({.kernels = {matmul()}, .trials = 3}).spread == 0.04);
  CHECK(rig.lookup().spread == 0.04);
}

}  // namespace
}  // namespace kerntune::testing
