// KERNTUNE_SEEDS=FIRST:COUNT replays a failure, or runs for longer.
#include <array>
#include <cstdlib>
#include <set>
#include <sstream>

#include "tests/catch.h"
#include "tests/property/schedule/random_schedule.h"
#include "tests/support/random_kernel.h"
#include "tests/support/worker_environment.h"
#include "tuner/kernel/parse.h"
#include "tuner/schedule/text.h"
#include "tuner/search/kernel_search.h"
#include "worker/device/backend.h"

namespace kerntune {
namespace {

std::vector<uint64_t> seeds(uint64_t count) {
  uint64_t first = 0;
  char colon = 0;
  if (const char* given = std::getenv("KERNTUNE_SEEDS")) {
    std::istringstream(given) >> first >> colon >> count;
  }
  std::vector<uint64_t> all(count);
  for (uint64_t& seed : all) seed = first++;
  return all;
}

// The host, or an instruction set that it includes, with a thread count that may exceed its cores.
Target random_target(const Target& host, Random& random) {
  std::vector<std::string> isas{host.isa, host.isa};
  if (host.isa == "avx512") isas.emplace_back("avx2");
  if (host.isa != "neon") isas.emplace_back("sse2");
  Target target = generic_cpu(random.pick(isas)).value_or(host);
  target.compiler = host.compiler;
  target.threads = static_cast<int>(random.between(1, 3));
  return target;
}

void require_correct(Backend& backend, const Kernel& kernel, const Target& target,
                     const std::vector<std::string>& schedules) {
  std::vector<Program> programs;
  programs.reserve(schedules.size());
  for (const std::string& schedule : schedules) {
    INFO(named_schedule(kernel, schedule));
    programs.push_back(generate(kernel, target, schedule));
  }
  const Measurements results = backend.measure(kernel, target, programs, {.check_only = true});
  for (size_t i = 0; i < schedules.size(); ++i) {
    const Measurement result = results[i].value_or(Measurement{Outcome::timeout});
    INFO(describe(target) << "\n"
                          << named_schedule(kernel, schedules[i]) << "\n"
                          << result.message);
    CHECK(name_of(result.outcome) == "ok");
  }
}

std::vector<std::string> random_schedules(const Kernel& kernel, int count, Random& random) {
  const Pipeline pipeline = split_into_stages(kernel);
  const std::vector<StageNames> names = stage_names(pipeline, Spelling::positional);
  std::vector<std::string> schedules(count);
  for (std::string& text : schedules) {
    text = print_schedule(pipeline, names, random_schedule(pipeline, random));
  }
  return schedules;
}

TEST_CASE("random kernels under random legal schedules agree with the evaluator") {
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  for (uint64_t seed : seeds(40)) {
    Random random(seed);
    const std::string text = random_kernel_text(random);
    INFO("seed " << seed << "\n" << text);
    const Kernel kernel = parse_kernels(text)[0];
    const Target target = random_target(backend->target(), random);
    std::vector<std::string> schedules = random_schedules(kernel, 3, random);
    schedules.push_back(KernelSearch(kernel, target, {}).baseline().schedule);
    require_correct(*backend, kernel, target, schedules);
  }
}

const std::array kTrickyKernels{
    // A masked term must be -inf. A zero would win.
    R"(in X: f32[5, 37] range(-9, -1)
       out Y: f32[5]
       Y[i] = max(j < 37: X[i, j]))",
    R"(in X: f32[3, 13, 13] range(-9, -1)
       out Y: f32[3, 7, 7]
       Y[c, y, x] = max(r < 3, s < 3: X[c, y * 2 + r - 1, x * 2 + s - 1 else -inf]))",
    // Zeroing a masked term's input would add exp(0).
    R"(in X: f32[3, 21]
       out Y: f32[3]
       Y[i] = sum(j < 21: exp(X[i, j])))",
    // In place: no element may be updated twice, or hold a partial sum.
    R"(inout X: f32[19, 35]
       X[i, j] = 2 * X[i, j] + 1)",
    R"(in A: f32[13, 40]
       in B: f32[40, 35]
       inout C: f32[13, 35]
       C[i, j] = 2 * C[i, j] + sum(k < 40: A[i, k] * B[k, j]))",
    R"(inout X: f32[33]
       tmp T: f32[33]
       T[i] = X[i] + 1
       X[i] = T[32 - i])",
    // One reduction, written twice, means two things when its input changes in between.
    R"(inout X: f32[21]
       out S: f32[]
       out Y: f32[5]
       S[] = sum(k < 21: X[k])
       X[i] = X[i] * 3
       Y[j] = j + sum(k < 21: X[k]))",
    R"(in A: f32[9, 20]
       out Y: f32[9]
       Y[i] = sum(k < 20: A[i, k]) + max(j < 3: A[i, j] * sum(k < 20: A[i, k])))",
    // Intermediate indices pass 2^31 and 2^32.
    R"(in X: f32[1009]
       out Y: f32[70, 45]
       Y[i, j] = X[(i * 100000007 + j * 3000000019) % 1009] + X[j * 2147483659 // 2147483648])",
    R"(in X: f32[35, 50]
       out Y: f16[50, 35]
       Y[i, j] = X[j, i])",
};

TEST_CASE("kernels that tuners get wrong agree with the evaluator under many schedules") {
  const std::string body = GENERATE(from_range(kTrickyKernels));
  const testing::WorkerEnvironment environment;
  const auto backend = open_backend("cpu");
  INFO(body);
  const Kernel kernel = testing::kernel_of(body);
  Random random(1);
  std::vector<std::string> schedules = random_schedules(kernel, 7, random);
  schedules.push_back(KernelSearch(kernel, backend->target(), {}).baseline().schedule);
  require_correct(*backend, kernel, backend->target(), schedules);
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

TEST_CASE("a schedule's text round-trips in both spellings") {
  for (uint64_t seed : seeds(300)) {
    Random random(seed);
    const Pipeline pipeline = split_into_stages(parse_kernels(random_kernel_text(random))[0]);
    const Schedule schedule = random_schedule(pipeline, random);
    for (Spelling spelling : {Spelling::named, Spelling::positional}) {
      const std::vector<StageNames> names = stage_names(pipeline, spelling);
      const std::string text = print_schedule(pipeline, names, schedule);
      INFO("seed " << seed << ": " << text);
      CHECK(parse_schedule(pipeline, names, text) == schedule);
    }
  }
}

TEST_CASE("every candidate of a search is new, in its space, and can be generated") {
  for (uint64_t seed : seeds(30)) {
    Random random(seed);
    const Kernel kernel = parse_kernels(random_kernel_text(random))[0];
    Target target = generic_cpu(random.pick(cpu_isas())).value_or(Target{});
    target.threads = static_cast<int>(random.between(1, 8));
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
