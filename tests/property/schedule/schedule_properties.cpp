#include <fmt/format.h>

#include <set>

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/property/support/random_schedule.h"
#include "tests/support/devices.h"
#include "tests/support/random_kernel.h"
#include "tests/support/worker_environment.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/schedule/text.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/backend.h"
#include "worker/device/c_compiler.h"

namespace kerntune {
namespace {

using testing::random_schedules;
using testing::require_correct;
using testing::seeds;

// The host, or an instruction set that it includes, with a thread count that may exceed its cores.
Target random_target(const Target& host, Random& random) {
  std::vector<std::string> isas{host.isa, host.isa};
  if (host.isa == "avx512") isas.emplace_back("avx2");
  if (host.isa != "neon") isas.emplace_back("sse2");
  Target target = generic_cpu(random.pick(isas)).value_or(host);
  target.compiler = local_compiler();
  target.threads = static_cast<int>(random.between(1, 3));
  return target;
}

Target any_target(Random& random) {
  if (random.chance(0.5)) return generic_gpu(random.pick(gpu_isas())).value_or(Target{});
  Target target = generic_cpu(random.pick(cpu_isas())).value_or(Target{});
  target.threads = static_cast<int>(random.between(1, 8));
  return target;
}

TEST_CASE("random kernels under random legal schedules agree with the evaluator") {
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  for (uint64_t seed : seeds(40)) {
    Random random(seed);
    const std::string text = random_kernel_text(random);
    const char* compiler = seed % 2 == 0 ? "gcc" : "clang";
    const testing::ScopedVariable chosen("KERNTUNE_CC", compiler);
    INFO("seed " << seed << ", " << compiler << "\n" << text);
    const Kernel kernel = parse_kernels(text)[0];
    const Target target = random_target(backend->target(), random);
    require_correct(*backend, kernel, target, random_schedules(kernel, target, 3, random));
  }
}

TEST_CASE("kernels that tuners get wrong agree with the evaluator under many schedules") {
  const std::string body = GENERATE(from_range(testing::tricky_kernels()));
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  INFO(body);
  const Kernel kernel = testing::kernel_of(body);
  Random random(1);
  const Target& target = backend->target();
  require_correct(*backend, kernel, target, random_schedules(kernel, target, 7, random));
}

TEST_CASE("a masked store of half a wider vector touches nothing past its tensor") {
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  const Kernel kernel = testing::kernel_of(R"(in X: f32[500]
    out Y: f32[500]
    Y[i] = exp(where(i == 3, 0.0, X[i])))");
  require_correct(*backend, kernel, backend->target(),
                  {positional_schedule(kernel, "Y: i/48 i/8%6:upcast i%8:vector")});
}

TEST_CASE("a nested reduction too large to store is computed in place") {
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  const Kernel kernel = parse_kernels(R"(kernel nearest {
    in P: f32[4100, 2]
    in Q: f32[4099, 2]
    out D: f32[4100]
    D[i] = min(j < 4099: sum(d < 2: abs(P[i, d] - Q[j, d])))
  })")[0];
  REQUIRE(split_into_stages(kernel).stages.size() == 1);
  require_correct(*backend, kernel, backend->target(),
                  {positional_schedule(kernel, "D: i/8:thread j i%8:vector"),
                   positional_schedule(kernel, "D: i/2 j/4 i%2:upcast j%4:vector")});
}

TEST_CASE("vectors along fused axes that are loaded row by row agree with the evaluator") {
  const auto [type, width, stride] = GENERATE(table<std::string, int, int>(
      {{"f32", 7, 2}, {"f32", 19, 2}, {"f32", 5, 1}, {"f16", 14, 2}, {"i8", 9, 1}}));
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  const Kernel kernel = testing::kernel_of(
      fmt::format("in X: {0}[2, 9, {3}]\n out Y: f32[2, 5, {1}]\n"
                  "Y[c, y, x] = max(r < 3, s < 3: X[c, 2 * y + r - 1, {2} * x + s - 1 else 3])",
                  type, width, stride, stride * width - 1));
  require_correct(*backend, kernel, backend->target(),
                  {positional_schedule(kernel, "Y: c (y,x)/16 r s (y,x)%16:vector"),
                   positional_schedule(kernel, "Y: c (y,x)/8 r s:unroll (y,x)%8:vector"),
                   positional_schedule(kernel, "Y: pack(X) c (y,x)/16 r s (y,x)%16:vector")});
}

TEST_CASE("a vector along fused axes reads no index for a row past the last") {
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  const Kernel kernel = testing::kernel_of(
      "in I: i8[18]\nin X: f32[8, 69]\nout Y: f32[18, 69]\nY[i, j] = X[I[i], j else 0]");
  require_correct(*backend, kernel, backend->target(),
                  {positional_schedule(kernel, "Y: (i,j)/8 (i,j)%8:vector")});
}

TEST_CASE("a schedule's text round-trips in both spellings") {
  for (uint64_t seed : seeds(300)) {
    Random random(seed);
    const Pipeline pipeline = split_into_stages(parse_kernels(random_kernel_text(random))[0]);
    const Schedule schedule = random_schedule(pipeline, any_target(random), random);
    for (Spelling spelling : {Spelling::named, Spelling::positional}) {
      const std::vector<StageNames> names = stage_names(pipeline, spelling);
      const std::string text = print_schedule(pipeline, names, schedule);
      INFO("seed " << seed << ": " << text);
      CHECK(parse_schedule(pipeline, names, text) == schedule);
    }
  }
}

TEST_CASE("every candidate of a search is new, in its space, and can be generated") {
  for (uint64_t seed : seeds(60)) {
    Random random(seed);
    const Kernel kernel = parse_kernels(random_kernel_text(random))[0];
    const Target target = any_target(random);
    KernelSearch search(kernel, target, {std::string(random.pick(strategy_names())), seed});
    INFO("seed " << seed);
    CHECK(search.contains(search.baseline()));
    std::set<std::string> seen{search.baseline().schedule};
    search.tell(search.baseline(), {.time_ms = 1});
    for (int trial = 0; trial < 3; ++trial) {
      const std::optional<Candidate> candidate = search.ask();
      if (!candidate) break;
      CHECK(seen.insert(candidate->schedule).second);
      CHECK(search.contains(*candidate));
      CHECK_NOTHROW(generate(kernel, target, candidate->schedule));
      search.tell(*candidate, {.time_ms = random.uniform()});
    }
  }
}

}  // namespace
}  // namespace kerntune
