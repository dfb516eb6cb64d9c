#include <array>
#include <atomic>
#include <filesystem>
#include <thread>

#include "server/cache/cache_reader.h"
#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/support/random_kernel.h"
#include "tests/unit/cache/examples.h"

namespace kerntune::testing {
namespace {

struct Cache {
  KernelResult nearest(const Kernel& kernel, const Target& target = example_cpu()) {
    return reader
        .lookup({.kernels = {kernel},
                 .target = {.exact = target},
                 .include_program = true,
                 .nearest = true},
                {})
        .at(0);
  }

  TempDir folder;
  std::string db = folder.file("cache.db");
  CacheReader reader{db};
};

TEST_CASE_METHOD(Cache, "a reader sees a database appear, and its targets change") {
  const LookupRequest request{.kernels = {gemm(64)}};
  CHECK(reader.lookup(request, {}).at(0).status == ResultStatus::missing);
  CHECK(reader.devices({}).empty());
  CHECK_FALSE(std::filesystem::exists(db));

  Tuned{}.add_to(db);
  CHECK(reader.lookup(request, {}).at(0).time_ms == 2);
  Tuned{.target = generic_cuda(90), .time_ms = 1}.add_to(db);
  CHECK(reader.lookup(request, {}).at(0).time_ms == 1);
  CHECK(reader.lookup(request, {{.target = example_cpu()}}).at(0).time_ms == 2);
  CHECK(reader.trials(gemm(64), {}, {}).trials.size() == 1);
  CHECK(reader.devices({}).size() == 2);
}

TEST_CASE_METHOD(Cache, "threads read side by side while another holds the write lock") {
  Store writer(db);
  Tuned{}.add_to(writer);
  const Transaction lock = writer.transaction();
  Tuned{.time_ms = 1}.add_to(writer);
  const LookupRequest request{.kernels = {gemm(64)}};
  std::atomic<int> committed_times = 0;
  std::vector<std::jthread> threads(12);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i)
        committed_times += reader.lookup(request, {})[0].time_ms == 2 ? 1 : 0;
    });
  }
  threads.clear();
  CHECK(committed_times == 12 * 20);
}

TEST_CASE_METHOD(Cache, "a look-up by key gives the stored spelling, the times and the code") {
  const Winner winner = Tuned{.generator = kGeneratorVersion - 1}.add_to(db);
  LookupRequest request{.include_program = true,
                        .keys = {kernel_key(gemm(32)), kernel_key(gemm(64))}};
  const std::vector<KernelResult> results = reader.lookup(request, {});
  CHECK(results.at(0).status == ResultStatus::missing);
  CHECK(results.at(0).target == example_cpu());
  const KernelResult& hit = results.at(1);
  CHECK(hit.status == ResultStatus::found);
  CHECK(hit.key == request.keys[1]);
  CHECK(hit.schedule == winner.score.candidate.schedule);
  CHECK(hit.time_ms == 2);
  CHECK(hit.baseline_ms == 8);
  CHECK(hit.stale);
  CHECK(hit.program == winner.program);

  request.target.threads = 1;
  CHECK(reader.lookup(request, {}).at(1).status == ResultStatus::missing);
  CHECK_THROWS_WITH(reader.lookup({.keys = {std::string(64, 'g')}}, {}), has_text("keys[0]"));
  CHECK_THROWS_AS(reader.lookup({.kernels = {gemm(64)}, .keys = request.keys}, {}), InputError);
  CHECK_THROWS_AS(reader.lookup({.nearest = true, .keys = request.keys}, {}), InputError);
}

TEST_CASE_METHOD(Cache, "nearest adapts the winner of the closest shape on the same target") {
  Tuned{.kernel = gemm(512, 512, 512), .space = {{"upcast.i", {3}}}}.add_to(db);
  Tuned{.kernel = gemm(8, 4096, 4096)}.add_to(db);
  Tuned{.kernel = gemm(500, 500, 500), .target = example_cpu(1)}.add_to(db);

  const KernelResult result = nearest(gemm(500, 500, 500));
  CHECK(result.status == ResultStatus::found);
  CHECK(result.adapted_from == "gemm M=512 N=512 K=512");
  CHECK(result.config.at("upcast.i") == 3);
  CHECK(result.time_ms == 0);
  CHECK_FALSE(result.cached);
  CHECK(nearest(gemm(4, 4096, 2048)).adapted_from == "gemm M=8 N=4096 K=4096");
  CHECK(nearest(gemm(512, 512, 512)).adapted_from.empty());
  CHECK(nearest(gemm(64), example_cpu(3)).status == ResultStatus::missing);
  CHECK(reader.lookup({.kernels = {gemm(64)}}, {}).at(0).status == ResultStatus::missing);
}

TEST_CASE_METHOD(Cache, "nearest prefers the same structure, then the same outline") {
  const auto kernel = [](const std::string& name, int size, const std::string& statement) {
    return parse_kernels(
        fmt::format("kernel {} {{\nsize N = {}\nin X: f32[N, N]\nout Y: f32[N]\n{}\n}}", name, size,
                    statement))[0];
  };
  const std::string mean = "Y[i] = sum(j < N: X[i, j]) / N";
  Tuned{.kernel = kernel("top", 100, "Y[i] = max(j < N: X[i, j])")}.add_to(db);
  CHECK(nearest(kernel("mean", 100, mean)).adapted_from == "top N=100");
  Tuned{.kernel = kernel("mean", 3000, mean)}.add_to(db);
  CHECK(nearest(kernel("mean", 100, mean)).adapted_from == "mean N=3000");
  CHECK(nearest(gemm(100)).status == ResultStatus::missing);
}

Target any_target(Random& random) {
  if (random.chance(0.5)) return generic_gpu(random.pick(gpu_isas())).value_or(Target{});
  return example_cpu(static_cast<int>(random.between(1, 8)));
}

TEST_CASE("nearest is legal for any shape") {
  for (const uint64_t seed : seeds(60)) {
    INFO("seed " << seed);
    Random random(seed);
    const auto any_gemm = [&] {
      const auto size = [&] { return random.between(1, int64_t{1} << random.between(0, 12)); };
      const int64_t m = size();
      const int64_t n = size();
      return gemm(m, n, size());
    };
    const Target target = any_target(random);
    const Kernel donor = any_gemm();
    Cache cache;
    Store store(cache.db);
    Winner winner = Tuned{donor, target}.add_to(store);
    KernelSearch search(donor, target, {.strategy = "random", .seed = seed});
    for (int i = 0; i < 8; ++i)
      winner.score.candidate = search.ask().value_or(winner.score.candidate);
    store.set_winner(key_of(donor, target), winner);

    const Kernel asked = any_gemm();
    if (asked == donor) continue;
    const KernelResult result = cache.nearest(asked, target);
    REQUIRE(result.status == ResultStatus::found);
    REQUIRE(result.program == generate(asked, target, positional_schedule(asked, result.schedule)));
  }
}

TEST_CASE("any knob values adapt to a legal schedule of any kernel") {
  for (const uint64_t seed : seeds(100)) {
    Random random(seed);
    const std::string text = random_kernel_text(random);
    INFO("seed " << seed << "\n" << text);
    const Kernel kernel = parse_kernels(text)[0];
    const Target target = any_target(random);
    const KernelSearch search(kernel, target, {});
    KnobValues config = search.baseline().config;
    for (auto& [knob, value] : config)
      value = static_cast<int64_t>(random.next() >> random.pick(std::array{0, 56, 61, 63}));
    const Candidate adapted = Tunable(kernel)->adapted(target, {"", config});
    REQUIRE(search.contains(adapted));
    REQUIRE_NOTHROW(generate(kernel, target, adapted.schedule));
  }
}

}  // namespace
}  // namespace kerntune::testing
