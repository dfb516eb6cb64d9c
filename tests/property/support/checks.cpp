#include "tests/property/support/checks.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>
#include <sstream>

#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/property/support/random_schedule.h"
#include "tests/support/devices.h"
#include "tests/support/worker_environment.h"
#include "tests/verifier/verifier.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/syntax/ranges.h"
#include "tuner/schedule/text.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/c_compiler.h"

namespace kerntune::testing {
namespace {

// Data that no range() would give: once of any size, and once with a type's special values.
std::vector<Inputs> extreme_data(const Kernel& kernel) {
  constexpr double kInf = INFINITY;
  constexpr std::array kSpecial{kInf,
                                -kInf,
                                std::numeric_limits<double>::quiet_NaN(),
                                0.0,
                                -0.0,
                                3.4e38,
                                -3.4e38,
                                1.7e308,
                                1e-40,
                                -1e-310,
                                65504.,
                                65520.,
                                0x1p31,
                                -0x1p31,
                                0x1p24 + 1,
                                0x1p32 + 0x1p24 + 1,
                                -1.0,
                                88.7,
                                -103.9};
  Random random(kernel.nodes.size());
  std::vector<Inputs> sets(2, make_inputs(kernel, DataSet::random));
  for (TestData& data : sets[0]) {
    const int64_t largest = random.pick(std::array{4, 10, 30, 70});
    data = changed(std::move(data), [&](double usual) {
      return std::ldexp(random.chance(0.5) ? usual : -usual,
                        static_cast<int>(random.between(-largest / 2, largest)));
    });
  }
  for (TestData& data : sets[1]) {
    // A long reduction would give nothing but NaN if they were always common.
    const double share = random.pick(std::array{0.003, 0.03, 0.3});
    data = changed(std::move(data), [&](double usual) {
      return random.chance(share) ? random.pick(kSpecial) : usual;
    });
  }
  return sets;
}

// Both ends of its run-time sizes, and some between.
std::set<SizePoint> random_points(const Kernel& kernel) {
  Random random(kernel.nodes.size());
  std::set<SizePoint> points;
  for (int draw = 0; draw < 5; ++draw) {
    points.insert(mapped(kernel.run_time_sizes, [&](const RunTimeSize& size) {
      const auto [low, high] = size.range;
      return draw == 0 ? low : draw == 1 ? high : random.between(low, high);
    }));
  }
  return points;
}

Variant random_variant(const Target& target, Random& random) {
  Variant variant{random.pick(std::array{0, 2, 3, 8, 16}), random.chance(0.5)};
  variant.scatters = !target.is_gpu() && random.chance(0.7);
  if (random.chance(0.8)) variant.dot = random.pick(std::array{DType::u8, DType::i8, DType::i16});
  return variant;
}

}  // namespace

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

void require_correct(Backend& backend, const Kernel& kernel, const Target& target,
                     const std::vector<std::string>& schedules) {
  std::vector<Program> programs;
  programs.reserve(schedules.size());
  for (const std::string& schedule : schedules) {
    INFO(named_schedule(kernel, schedule));
    CHECK_NOTHROW(verify_lowering(kernel, target, schedule));
    programs.push_back(generate(kernel, target, schedule));
  }
  for (const SizePoint& point : random_points(kernel)) {
    const Kernel fixed = fixed_at(kernel, point);
    for (Program& program : programs) program.scalars.assign(point.begin(), point.end());
    const Measurements results = backend.measure(
        fixed, target, programs, {.check_only = true, .more_data = extreme_data(fixed)});
    for (size_t i = 0; i < schedules.size(); ++i) {
      const Measurement result = results[i].value_or(Measurement{Outcome::timeout});
      INFO(describe(target) << "\n"
                            << name_with_sizes(fixed) << "\n"
                            << named_schedule(kernel, schedules[i]) << "\n"
                            << result.message);
      CHECK(name_of(result.outcome) == "ok");
    }
  }
}

std::vector<std::string> random_schedules(const Kernel& kernel, const Target& target, int count,
                                          Random& random, double fusing) {
  std::vector<std::string> schedules(count);
  for (std::string& text : schedules) {
    const Pipeline pipeline = split_into_stages(kernel, random_variant(target, random));
    text = print_schedule(pipeline, stage_names(pipeline, Spelling::positional),
                          random_schedule(pipeline, target, random, fusing));
  }
  schedules.push_back(KernelSearch(kernel, target, {}).baseline().schedule);
  return schedules;
}

std::string check_on(std::string_view device, Draws draws,
                     const std::function<std::string(Random&)>& draw) {
  const WorkerEnvironment environment;
  const PoclEnvironment pocl;
  const FakeCuda cuda;
  const auto backend = open_backend(device);
  std::string all;
  for (const uint64_t seed : seeds(draws.kernels)) {
    Random random(seed);
    const std::string body = draw(random);
    const ScopedVariable compiler("KERNTUNE_CC",
                                  device != "cpu" || seed % 2 == 0 ? "gcc" : "clang");
    INFO("seed " << seed << "\n" << body);
    const Kernel kernel = kernel_of(body);
    Target target = backend->target();
    if (!target.is_gpu()) target.compiler = local_compiler();
    // Code for an extension must also run on a CPU that lacks it.
    if (!target.is_gpu()) target.limits.features = seed % 3 == 0 ? 0 : ~0;
    const std::vector<std::string> schedules =
        random_schedules(kernel, target, draws.schedules, random, draws.fusing);
    require_correct(*backend, kernel, target, schedules);
    for (const std::string& schedule : schedules) {
      CHECK(positional_schedule(kernel, named_schedule(kernel, schedule)) == schedule);
      all += schedule;
    }
  }
  return all;
}

const std::vector<std::string>& tricky_kernels() {
  static const std::vector<std::string> bodies{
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
      // Axes that are split by their divisors, which need not nest.
      R"(in X: f32[12, 19]
       in W: f32[24, 3]
       out Y: f32[24, 19]
       Y[k, x] = k % 4 + k // 2 % 3 + sum(c < 3: X[k // 6 * 3 + c, x] * W[k, c]))",
      R"(in X: f32[5, 9, 4]
       tmp T: f32[5, 32]
       out Y: f32[5, 32]
       T[i, j] = j % 8 + max(k < 36: X[i, k // 4, k % 4] * (k // 12))
       Y[i, j] = T[i, j] + sum(k < 9: X[i, k // 1, j // 8] + j // 64))",
      // Reductions that are tabulated: with a test, with padding alone, and with neither.
      R"(in X: f32[9, 5, 11]
       in W: f32[9, 3, 3, 4]
       out Y: f32[3, 9, 22]
       Y[k, y, x] = sum(c < 9, r < 3, s < 4: W[c, k, r, s] *
           where((y + 1 - r) % 2 == 0 and (x + 1 - s) % 2 == 0,
                 X[c, (y + 1 - r) // 2, (x + 1 - s) // 2 else 0], 0)))",
      R"(in X: i8[13, 8] range(-9, 9)
       in W: i32[8, 3]
       out Y: i32[40]
       Y[x] = min(c < 8, s < 3: X[(x + s - 2) // 3, c else -7] * W[c, s]))",
      R"(in X: f16[10, 12]
       out Y: f32[35]
       Y[x] = sum(c < 10: X[c, x // 3] * c))",
      // Sums that are long enough to be carried over.
      R"(in A: f32[3, 1500, 7]
       in B: f32[1500, 7, 5]
       out Y: f32[3, 5]
       Y[i, j] = sum(k < 1500, r < 7: A[i, k, r] * B[k, r, j]))",
      // Results that underflow, overflow or are no number.
      R"(in X: f32[500] range(-120, 100)
       out Y: f32[500]
       Y[i] = exp(where(i == 3, -inf, where(i == 4, inf, where(i == 5, inf * (i - 5), X[i])))))",
      // Lanes that read backwards, twice, or round a short cycle.
      R"(in X: f32[3, 40]
       out Y: f32[3, 37]
       Y[i, j] = X[i, 30 - j else 5] + X[i, (j - 3) // 2 else 0] + X[i, j % 4 * 7] + X[i, 2 * j else 0])",
      R"(in X: f32[35, 50]
       out Y: f16[50, 35]
       Y[i, j] = X[j, i])",
  };
  return bodies;
}

}  // namespace kerntune::testing
