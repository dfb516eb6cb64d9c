#include "tests/catch.h"
#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/lower/expr.h"
#include "tuner/render/library.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

const Kernel& gemm() {
  static const Kernel kernel = parse_kernels(R"(kernel gemm {
    in A: f32[100, 80]
    in B: f32[80, 60]
    out C: f32[100, 60]
    C[i, j] = sum(k < 80: A[i, k] * B[k, j])
  })")[0];
  return kernel;
}

Target avx2() { return generic_cpu("avx2").value_or(Target{}); }

std::string canonical(const Kernel& kernel, const std::string& text) {
  return named_schedule(kernel, positional_schedule(kernel, text));
}

std::string refusal(const std::string& schedule) {
  try {
    const KernelSearch search(gemm(), avx2(), {.schedule = schedule});
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("one loop structure has one spelling") {
  CHECK(canonical(gemm(), "C: i/10 i%10 j:serial k%500") == "C: i j k");
  CHECK(canonical(gemm(), " C : i/128 i%128\tj k ;") == "C: i j k");
  CHECK(canonical(gemm(), "C: i/10 pack(A) i%10 j k") == "C: i/10 pack(A) i%10 j k");
  CHECK(canonical(gemm(), "C: pack(B) pack(A) (i,j) k") == "C: pack(A) pack(B) (i,j) k");
  CHECK(positional_schedule(gemm(), "C: i/6 pack(B) j/8 k i%6:upcast j%8:vector") ==
        "s0: a0/6 pack(o1) a1/8 a2 a0%6:upcast a1%8:vector");
}

TEST_CASE("a bad schedule is refused with its cause") {
  CHECK_THAT(refusal("D: i j k"), has_text("schedule:1:1: error: expected 'C:'"));
  CHECK_THAT(refusal("C: i q k"), has_text("1:6: error: expected an axis of this stage: i, j, k"));
  CHECK_THAT(refusal("C: i/0 j k"), has_text("expected a whole number"));
  CHECK_THAT(refusal("C: i/99999999999999999999 j k"), has_text("expected a whole number"));
  CHECK_THAT(refusal("C: i j:fast k"), has_text("expected a role"));
  CHECK_THAT(refusal("C: i (j,k)"), has_text("cannot fuse with a reduction axis"));
  CHECK_THAT(refusal("C: i j k; C: i j k"), has_text("no further stage"));
  CHECK_THAT(refusal("C: i j"), has_text("k has no loop"));
  CHECK_THAT(refusal("C: i/4 j k i%2"), has_text("digits of i must cover it exactly once"));
  CHECK_THAT(refusal("C: i j k i"), has_text("digits of i must cover it exactly once"));
  CHECK_THAT(refusal("C: (i,j) j k"), has_text("j is fused in two different ways"));
  CHECK_THAT(refusal("C: i j:thread k"), has_text("loops must nest as"));
  CHECK_THAT(refusal("C: i j/6 k j%6:vector"), has_text("2, 4, 8 or 16 lanes"));
  CHECK_THAT(refusal("C: i/2 j k i%2:unroll"), has_text("use upcast"));
  CHECK_THAT(refusal("C: k i:upcast j:upcast"), has_text("6000 copies"));
  CHECK_THAT(refusal("C: i:thread pack(B) j:thread k"), has_text("pack(B) must stand before or"));
  CHECK_THAT(refusal("C: inline"), has_text("only a tmp"));
}

TEST_CASE("words of the schedule language are free as names") {
  const Kernel kernel = parse_kernels(R"(kernel k {
    in thread: f32[4, 5, 6]
    out pack: f32[4, 5, 6]
    pack[vector, serial, inline] = thread[vector, serial, inline]
  })")[0];
  CHECK(named_schedule(kernel, "s0: pack(o0) a0 a1 a2") ==
        "pack: pack(thread) vector serial (inline)");
  CHECK(positional_schedule(kernel, "pack: pack(thread) vector serial (inline)") ==
        "s0: pack(o0) a0 a1 a2");
}

TEST_CASE("each further reduction of a statement is a stage with names of its own") {
  const Kernel kernel = parse_kernels(R"(kernel k {
    in A: f32[8, 30]
    in B: f32[8, 20]
    out Y: f32[8]
    Y[i] = sum(c < 30: A[i, c]) + max(c < 20: B[i, c])
  })")[0];
  CHECK(named_schedule(kernel, "s0: a0 a1; s1: a0 a1") == "Y.2: i.2 c.2; Y: i c");
  CHECK(Tunable(kernel)
            ->named({"s0: a0 a1; s1: a0 a1", {{"s0.unroll.a1", 4}, {"s1.pack.o0", 0}}})
            .config == KnobValues{{"unroll.c.2", 4}, {"pack.A", 0}});
}

TEST_CASE("the leading digit of a split axis keeps the axis's name") {
  const Kernel kernel = parse_kernels(R"(kernel k {
    in A: f32[8, 5, 6]
    in B: f32[8, 20]
    out Y: f32[8]
    Y[i] = sum(c < 30: A[i, c // 6, c % 6]) + max(c < 20: B[i, c])
  })")[0];
  CHECK(named_schedule(kernel, "s0: a0 a1; s1: a0 a1 a2") == "Y.2: i.2 c.2; Y: i c c.3");
}

TEST_CASE("ranges decide bounds tests, and fused axes rejoin") {
  ExprPool exprs;
  const Expr tile = exprs.variable("tile", {0, 6});
  const Expr position = exprs.add(exprs.lane(8), tile, 8);
  CHECK(exprs.is_true(exprs.less(position, exprs.integer(56))));
  CHECK(exprs[exprs.less(position, exprs.integer(55))].kind == ExprKind::apply);

  const Expr row = exprs.apply(Op::floor_div, {position, exprs.integer(7)});
  const Expr column = exprs.apply(Op::mod, {position, exprs.integer(7)});
  CHECK(exprs.add(column, row, 7) == position);
  CHECK(exprs[exprs.apply(Op::floor_div, {position, exprs.integer(16)})].lanes == 1);

  // 2^62 * tile wraps, so its sign is not known.
  CHECK_FALSE(exprs.is_false(exprs.less(exprs.scale(tile, int64_t{1} << 62), exprs.integer(0))));
}

TEST_CASE("the interior of a tiled loop has no masks") {
  const auto source = [](const std::string& schedule) {
    return generate(gemm(), avx2(), positional_schedule(gemm(), schedule)).source;
  };
  CHECK_THAT(source("C: i/6 j/4 k i%6:upcast j%4:vector"),
             !has_text("kt_load") && !has_text("if ("));
  CHECK_THAT(source("C: i/6 j/8 k i%6:upcast j%8:vector"), has_text("kt_load_f32x8"));
}

TEST_CASE("a vector along fused axes is gathered only if it reaches into many rows") {
  const auto source = [](const std::string& width) {
    const Kernel kernel = parse_kernels("kernel k {\n in X: f32[20, 40]\n out Y: f32[9, " + width +
                                        "]\n Y[y, x] = X[2 * y, 2 * x]\n}")[0];
    return generate(kernel, avx2(), "s0: (a0,a1)/8 (a0,a1)%8:vector").source;
  };
  CHECK_THAT(source("14"), !has_text("kt_gather"));
  CHECK_THAT(source("3"), has_text("kt_gather"));
}

TEST_CASE("only a narrowed space holds schedules whose scratch dwarfs the arguments") {
  const Kernel kernel = parse_kernels(R"(kernel smooth {
    in X: f32[1000, 1024]
    in W: f32[8, 25]
    out Y: f32[8, 1000, 1000]
    Y[k, y, x] = sum(s < 25: X[y, x + s] * W[k, s])
  })")[0];
  const auto largest_scratch = [&](const KnobChoices& space) {
    KernelSearch search(kernel, avx2(), {.strategy = "random", .space = space});
    int64_t largest = 0;
    for (int trial = 0; trial < 40; ++trial) {
      const std::string schedule = search.ask().value_or(Candidate{}).schedule;
      largest = std::max(largest, generate(kernel, avx2(), schedule).scratch_bytes);
    }
    return largest;
  };
  CHECK(largest_scratch({}) < 72'000'000);
  CHECK(largest_scratch({{"pack.X", {3}}}) >= 100'000'000);
}

TEST_CASE("a name that would clash is not exported") {
  const Program program = generate(gemm(), avx2(), "s0: a0 a1 a2");
  for (const char* name :
       {"float", "expf", "memcpy", "main", "kt_kernel", "int32_t", "_x", "a-b", ""}) {
    CHECK_THROWS_WITH(export_source(program, gemm(), name), has_text("--symbol"));
  }
  CHECK_THAT(export_source(program, gemm(), "softmax"),
             has_text("void softmax(const float *a0, const float *a1, float *a2, void *scratch)"));
}

}  // namespace
}  // namespace kerntune
