#include <algorithm>

#include "tests/catch.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/space/schedule_space.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

Kernel gemm_over(const std::string& axis = "i") {
  return parse_kernels(
      "kernel gemm {\n in A: f32[500, 400]\n in B: f32[400, 300]\n out C: f32[500, 300]\n C[" +
      axis + ", j] = sum(k < 400: A[" + axis + ", k] * B[k, j])\n}")[0];
}

Target avx2_host() {
  Target target = generic_cpu("avx2").value_or(Target{});
  target.threads = 2;
  return target;
}

TEST_CASE("a seed fixes the order of candidates") {
  const auto first_ten = [](uint64_t seed) {
    KernelSearch search(gemm_over(), avx2_host(), {.strategy = "random", .seed = seed});
    std::string all;
    for (int i = 0; i < 10; ++i) all += search.ask().value_or(Candidate{}).schedule;
    return all;
  };
  CHECK(first_ten(3) == first_ten(3));
  CHECK(first_ten(3) != first_ten(4));
}

TEST_CASE("candidates keep to a narrowed space, even against the heuristic") {
  const Kernel kernel = gemm_over();
  KernelSearch search(
      kernel, avx2_host(),
      {.space = {{"vector.i", {8}}, {"upcast.j", {11}}, {"group.k", {3}}, {"unroll.k", {4}}}});
  CHECK_FALSE(search.contains(search.baseline()));
  for (int trial = 0; trial < 20; ++trial) {
    const Candidate candidate = search.ask().value_or(Candidate{});
    CHECK(Tunable(kernel)->named(candidate).config.at("upcast.j") == 11);
    CHECK_THAT(named_schedule(kernel, candidate.schedule),
               has_text("i%8:vector") && has_text("j%11:upcast") && has_text("%4:unroll") &&
                   has_text(":thread"));
  }
}

TEST_CASE("a space that pins all knobs but one holds just its values") {
  const Kernel kernel = gemm_over();
  KnobChoices choices;
  for (const auto& [name, value] :
       Tunable(kernel)->named(KernelSearch(kernel, avx2_host(), {}).baseline()).config) {
    choices[name] = {value};
  }
  choices["unroll.k"] = {1, 2, 4};
  KernelSearch search(kernel, avx2_host(), {.strategy = "exhaustive", .space = choices});
  int count = 0;
  while (search.ask()) ++count;
  CHECK(count == 3);
}

TEST_CASE("a bad space or strategy is refused with its cause") {
  const auto start = [](const KnobChoices& space) {
    return KernelSearch(gemm_over(), avx2_host(), {.space = space});
  };
  CHECK_THROWS_WITH(start({{"local.j", {8}}}),
                    has_text("no knob 'local.j' on a cpu") && has_text("upcast.j"));
  CHECK_THROWS_WITH(start({{"upcast.i", {0}}}), has_text("takes values from 1"));
  CHECK_THROWS_WITH(start({{"upcast.i", {}}}), has_text("has no values"));
  CHECK_THROWS_WITH(start({{"vector.j", {6}}}), has_text("powers of two"));
  CHECK_THROWS_WITH(start({{"vector.j", {8}}, {"vector.k", {8}}}), has_text("at most one vector"));
  CHECK_THROWS_WITH(KernelSearch(gemm_over(), avx2_host(), {.strategy = "best"}),
                    has_text("evolution, random, exhaustive"));
}

TEST_CASE("a space's key is blind to names, but not to values") {
  const auto key = [](const std::string& axis, int64_t upcast) {
    return KernelSearch(gemm_over(axis), avx2_host(), {.space = {{"upcast." + axis, {upcast}}}})
        .space_key();
  };
  CHECK(key("i", 2) == key("row", 2));
  CHECK(key("i", 2) != key("i", 3));
}

TEST_CASE("a forced schedule is the only candidate, and is not asked for twice") {
  const Kernel kernel = gemm_over();
  const SearchOptions options{.schedule = "C: i/3 j/8 k i%3:upcast j%8:vector"};
  KernelSearch search(kernel, avx2_host(), options);
  const Candidate forced = search.ask().value_or(Candidate{});
  CHECK(named_schedule(kernel, forced.schedule) == options.schedule);
  CHECK(Tunable(kernel)->named(forced).config.at("upcast.i") == 3);
  CHECK_FALSE(search.ask());

  KernelSearch resumed(kernel, avx2_host(), options);
  resumed.tell(forced, {.time_ms = 1});
  CHECK_FALSE(resumed.ask());
}

TEST_CASE("another shape's winner is the first candidate, as far as it is legal") {
  KernelSearch donor(gemm_over(), avx2_host(), {.space = {{"upcast.i", {5}}, {"unroll.k", {8}}}});
  const KnobValues winner = donor.ask().value_or(Candidate{}).config;
  const Kernel small = parse_kernels(
      "kernel g {\n in A: f32[50, 40]\n in B: f32[40, 64]\n out C: f32[50, 64]\n"
      "C[i, j] = sum(k < 40: A[i, k] * B[k, j])\n}")[0];
  for (const std::string_view strategy : {"guided", "beam", "anneal", "evolution"}) {
    KernelSearch search(small, avx2_host(), {.strategy = std::string(strategy)});
    search.prime({{{winner, 1.0}, {donor.baseline().config, 2.0}}});
    CHECK_THAT(named_schedule(small, search.ask().value_or(Candidate{}).schedule),
               has_text("i%5:upcast") && has_text("k%8:unroll"));
  }
}

TEST_CASE("the estimate ranks schedules before any is measured") {
  const Pipeline pipeline = split_into_stages(gemm_over());
  const auto cost = [&](const Target& target, const KnobChoices& knobs) {
    const ScheduleSpace schedules(pipeline, target, knobs);
    return schedules.space().estimate(schedules.space().starts[0]).cost;
  };
  const double cpu = cost(avx2_host(), {});
  CHECK(cost(avx2_host(), {{"upcast.i", {1}}, {"upcast.j", {1}}}) > 2 * cpu);
  CHECK(cost(avx2_host(), {{"upcast.i", {12}}, {"upcast.j", {8}}}) > 1.3 * cpu);
  CHECK(cost(avx2_host(), {{"vector.i", {1}}, {"vector.j", {1}}, {"vector.k", {1}}}) > 3 * cpu);
  CHECK(cost(avx2_host(), {{"thread.i", {0}}, {"thread.j", {0}}, {"group.k", {1}}}) > 1.5 * cpu);

  const Target gpu = generic_cuda(80);
  CHECK(cost(gpu, {{"local.i", {1}}, {"local.j", {4}}, {"upcast.i", {1}}, {"upcast.j", {1}}}) >
        2 * cost(gpu, {}));
}

std::string heuristic_of(const std::string& body) {
  const Kernel kernel = parse_kernels("kernel k {\n" + body + "\n}")[0];
  return named_schedule(kernel, KernelSearch(kernel, avx2_host(), {}).baseline().schedule);
}

TEST_CASE("divisions leave a reduction, by splitting an axis or by a table") {
  CHECK_THAT(heuristic_of(R"(in X: f32[64, 200]
                             in W: f32[48, 16]
                             out Y: f32[48, 200]
                             Y[k, x] = sum(c < 16: X[k // 12 * 16 + c, x] * W[k, c]))"),
             has_text("k.2%") && !has_text(";"));
  const auto upsampled = [](const std::string& channels) {
    return heuristic_of("size C = " + channels + R"(
        in X: f32[C, 100]
        in W: f32[C, 32, 4]
        out Y: f32[32, 200]
        Y[k, x] = sum(c < C, s < 4: W[c, k, s] * where((x - s) % 2 == 0, X[c, (x - s) // 2 else 0], 0)))");
  };
  CHECK_THAT(upsampled("64"), has_text("Y.2: ") && has_text(" p.2"));
  CHECK_THAT(upsampled("2"), !has_text("Y.2: "));
}

TEST_CASE("only a large output is streamed, and only on a CPU") {
  const std::string copy = "in X: f32[N]\n out Y: f32[N]\n Y[i] = X[i]";
  CHECK_THAT(heuristic_of("size N = 16777216\n" + copy), has_text("stream()"));
  CHECK_THAT(heuristic_of("size N = 65536\n" + copy), !has_text("stream()"));
  CHECK_THROWS_WITH(KernelSearch(gemm_over(), generic_cuda(80), {.schedule = "C: i j k stream()"}),
                    has_text("stream() is for a CPU"));
}

TEST_CASE("the heuristic packs, tiles and threads a matrix product at each vector width") {
  for (const auto& [isa, lanes] : {std::pair("avx512", "16"), {"avx2", "8"}, {"neon", "4"}}) {
    Target target = generic_cpu(isa).value_or(Target{});
    target.threads = 4;
    CHECK_THAT(
        named_schedule(gemm_over(), KernelSearch(gemm_over(), target, {}).baseline().schedule),
        has_text("pack(B)") && has_text(":thread") && has_text(":upcast") &&
            has_text(std::string("j%") + lanes + ":vector"));
  }
}

}  // namespace
}  // namespace kerntune
