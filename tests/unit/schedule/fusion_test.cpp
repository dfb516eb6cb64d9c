#include <regex>

#include "tests/catch.h"
#include "tests/support/attention.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {
namespace {

Target eight_cores() {
  Target target = generic_cpu("avx2").value_or(Target{});
  target.threads = 8;
  return target;
}

struct Chosen {
  std::string schedule;
  Program program;
};

Chosen chosen_for(const std::string& body, const Target& target = eight_cores(),
                  const SearchOptions& options = {}) {
  const Kernel kernel = kernel_of(body);
  const std::string schedule = KernelSearch(kernel, target, options).baseline().schedule;
  return {named_schedule(kernel, schedule), generate(kernel, target, schedule)};
}

std::string fault_of(const std::string& body, const std::string& schedule) {
  try {
    const KernelSearch search(kernel_of(body), eight_cores(), {.schedule = schedule});
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

// Rows that are reduced to M and then to S with that term, and read again.
std::string rows_with(const std::string& term, const std::string& sizes = "R = 32, C = 64") {
  return fmt::format(R"(size {}
    in X: f32[R, C]
    tmp M: f32[R]
    tmp S: f32[R]
    out Y: f32[R, C]
    M[i] = max(j < C: X[i, j])
    S[i] = sum(j < C: {})
    Y[i, j] = X[i, j] / S[i])",
                     sizes, term);
}

TEST_CASE("a group has one spelling") {
  const Kernel kernel = kernel_of(rows_with("exp(X[i, j] - M[i])"));
  const auto respelt = [&](const std::string& text) {
    return named_schedule(kernel, positional_schedule(kernel, text));
  };
  CHECK(respelt("fuse( M, S, Y : j/99 i/1 ); M: i j; S: i j; Y: i j") ==
        "fuse(M,S,Y: i); M: j; S: j; Y: j");
  CHECK(respelt("fuse(M,S: i/4, split=2, online=16); M: i j; S: i j; Y: i j") ==
        "fuse(M,S: i/4, online=16, split=2); M: i j; S: i j; Y: i j");
}

TEST_CASE("a bad fusion is refused with its cause") {
  const auto fault = [](const std::string& heading, const std::string& term = "X[i, j] - M[i]") {
    return fault_of(rows_with(term), heading + "; M: i j; S: i j; Y: i j");
  };
  CHECK(fault("fuse(M,S,Y: i/4)") == "accepted");
  CHECK_THAT(fault("fuse(M,Z: i)"), has_text("expected a stage: M, S, Y"));
  CHECK_THAT(fault("fuse(S,M: i)"), has_text("in the order that they run"));
  CHECK_THAT(fault("fuse(M,S: j/4)"), has_text("online= cuts a reduction"));
  CHECK_THAT(fault("fuse(M,S: i, fast=1)"), has_text("expected 'online' or 'split'"));
  CHECK_THAT(fault("fuse(M,S: i/2); fuse(S,Y: i/2)"), has_text("in only one group"));
  CHECK_THAT(fault("fuse(M,Y: i/2)"), has_text("after S, which must follow this stage"));
  CHECK_THAT(fault("fuse(M,S: i/2, split=2)"), has_text("only an online group can be split"));
  CHECK_THAT(fault("fuse(M,S: i/2, online=16)"), has_text("in stage S, the term reads a result"));
  CHECK_THAT(fault("fuse(M,S: i/2, online=16, split=5)", "X[i, j]"),
             has_text("more parts than blocks"));
  CHECK_THAT(fault("scan(16)"), has_text("scan() needs a long reduction over a prefix"));
  CHECK_THAT(fault("fuse(M,S: i/2 online=16)"), has_text("expected a comma before"));
  CHECK_THAT(fault("fuze(M,S: i/2)"), has_text("and then fuse() come before"));
  CHECK_THAT(fault("scan(1)"), has_text("expected a radix from 2 to 64"));
  CHECK_THAT(fault("share()"), has_text("called again with the same values"));

  const std::string rows = rows_with("X[i, j]");
  CHECK_THAT(fault_of(rows, "fuse(S,Y: i/4); M: i j; S: i:thread j; Y: i j"),
             has_text("a group's tiles take it"));
  CHECK_THAT(fault_of(rows, "M: i j; S: i j; Y: epilogue()"), has_text("a tmp of its own shape"));
  CHECK_THAT(fault_of(rows, "M: i j prefetch(); S: i j; Y: i j"),
             has_text("a stage in a group or"));
}

TEST_CASE("a term that rescaling could get wrong is not run online") {
  const auto fault = [](const std::string& term) {
    return fault_of(R"(in X: f32[8, 64]
      tmp M: f32[8]
      tmp L: f32[8]
      out O: f32[8]
      M[i] = max(j < 64: X[i, j])
      L[i] = sum(j < 64: X[i, j])
      O[i] = M[i] + L[i] + sum(j < 64: )" +
                        term + ")",
                    "fuse(M,L,O:, online=16); M: i j; L: i j; O: i j");
  };
  CHECK(fault("f16(exp(X[i, j] - M[i]) / L[i])") == "accepted");
  for (const char* term :
       {"X[i, j] / L[i - 1 else 2]", "exp(X[i, j] - M[i] + L[i])", "bf16(X[i, j] / L[i])",
        "(d := (c := (b := (a := X[i, j] / L[i]) * a) * b) * c) * d"}) {
    CHECK_THAT(fault(term), has_text("the term reads a result that is still running"));
  }
}

TEST_CASE("tiles may not race on a result that leaves the group") {
  CHECK_THAT(fault_of("in X: f32[64]\nout A: f32[64]\nout Y: f32[64]\nA[i] = 2 * X[i]\n"
                      "Y[i] = A[i] + A[i + 1 else 0]",
                      "fuse(A,Y: i/8); A: i; Y: i"),
             has_text("each element must belong to exactly one tile"));
  CHECK_THAT(fault_of("inout X: f32[64]\ntmp A: f32[64]\nA[i] = X[i + 1 else 0]\nX[i] = A[i]",
                      "fuse(A,X: i/8); A: i; X: i"),
             has_text("one tile would read what another tile overwrites"));
}

TEST_CASE("attention's scratch grows no faster than its length") {
  for (const std::string mask : {"0 < 1", "j <= i", "abs(i - j) < 300"}) {
    const auto scratch = [&](int tokens) {
      return chosen_for(Attention{32, tokens, tokens, 128, "f32", mask}.text())
          .program.scratch_bytes;
    };
    INFO(mask);
    CHECK(scratch(8192) < 16 << 20);
    CHECK(scratch(65536) <= 8 * scratch(8192));
  }
}

TEST_CASE("constant inputs do not make attention store its scores") {
  for (const std::string names : {"K|V", "Q|K", "Q|K|V"}) {
    const std::string text = std::regex_replace(
        Attention{1, 8192, 8192, 64}.text(), std::regex("in (" + names + "): .*"), "$& constant");
    REQUIRE_THAT(text, has_text("constant"));
    const Program program = chosen_for(text).program;
    CHECK(program.scratch_bytes + program.prepared_bytes < 16 << 20);
  }
}

TEST_CASE("a mask that is added to the scores skips blocks too") {
  for (const std::string added : {"where(j > i, -inf, 0)", "(1 - f32(j <= i)) * -1e9"}) {
    CHECK_THAT(
        chosen_for(Attention{.heads = 8, .queries = 1024, .keys = 1024, .added = added}.text())
            .schedule,
        has_text("online="));
  }
}

TEST_CASE("a window's blocks are told apart by a test that can hold") {
  const Kernel kernel = kernel_of(Attention{2, 1024, 1024, 16, "f32", "abs(i - j) < 99"}.text());
  const std::string schedule = KernelSearch(kernel, eight_cores(), {}).baseline().schedule;
  const std::string nest = explain(kernel, eight_cores(), {}, schedule).passes[0].loop_nest;
  CHECK_THAT(nest, has_text("if ((pass - 1) < 0) and") && !has_text("9223372036854775808"));
}

TEST_CASE("on a GPU, norms and attention are one launch with no scratch") {
  for (const std::string& body : {rows_with("exp(X[i, j] - M[i])", "R = 3000, C = 5000"),
                                  rows_with("abs(X[i, j] - M[i])", "R = 8192, C = 768"),
                                  Attention{16, 2000, 2000, 64, "bf16", "j <= i"}.text(),
                                  Attention{16, 1024, 4096, 64}.text()}) {
    for (const Target& target : {generic_cuda(80), generic_gpu("opencl").value_or(Target{})}) {
      const Chosen chosen = chosen_for(body, target);
      INFO(chosen.schedule);
      CHECK(chosen.program.launches.size() == 1);
      CHECK(chosen.program.scratch_bytes == 0);
    }
  }
}

TEST_CASE("a GPU splits the keys of a few queries among its blocks") {
  const Chosen chosen = chosen_for(Attention{8, 1, 32768, 128, "f16"}.text(), generic_cuda(90));
  CHECK_THAT(chosen.schedule, has_text("split="));
  CHECK(chosen.program.launches[0].blocks >= generic_cuda(90).limits.compute_units);
}

TEST_CASE("the heuristic merges epilogues, chains stencils and finds scans") {
  const Chosen dense = chosen_for(R"(in X: f32[256, 256]
    tmp H: f32[256, 256]
    out Y: f32[256, 256]
    H[i, j] = sum(k < 256: X[i, k] * X[k, j])
    Y[i, j] = H[i, j] * sigmoid(H[i, j]))");
  CHECK_THAT(dense.schedule, has_text("Y: epilogue()"));

  const Chosen blur = chosen_for(R"(in X: f32[4096, 4096]
    tmp A: f32[4096, 4096]
    out Y: f32[4096, 4096]
    A[y, x] = sum(r < 5: X[y, x + r - 2 else 0])
    Y[y, x] = sum(r < 5: A[y + r - 2, x else 0]))");
  CHECK_THAT(blur.schedule, has_text("fuse(A,Y:"));
  CHECK(blur.program.scratch_bytes < 8 << 20);

  const auto running = [](const std::string& term) {
    return chosen_for("in X: f32[9999]\nout Y: f32[9999]\nY[i] = " + term).schedule;
  };
  CHECK_THAT(running("max(k < 9999: where(k > i, -inf, X[k] * X[k]))"), has_text("scan("));
  CHECK_THAT(running("sum(k < 9999: X[k] * (k <= i))"), has_text("scan("));
  CHECK_THAT(running("sum(k < 9999: where(k <= i, X[k] * X[i - k else 0], 0))"),
             !has_text("scan("));
}

TEST_CASE("a space that narrows the knobs of whole stages is not fused") {
  CHECK_THAT(chosen_for("in X: f32[64, 512]\nout Y: f32[64, 512]\n"
                        "Y[i, j] = exp(X[i, j]) / sum(k < 512: exp(X[i, k]))",
                        eight_cores(), {.space = {{"pack.X", {1}}}})
                 .schedule,
             !has_text("share()"));
  const Kernel kernel = kernel_of(rows_with("exp(X[i, j] - M[i])", "R = 4096, C = 4096"));
  CHECK_THROWS_WITH(KernelSearch(kernel, eight_cores(), {.space = {{"Y.tiles", {2}}}}),
                    has_text("Y.tile.i"));
  KernelSearch search(kernel, eight_cores(), {.space = {{"Y.upcast.j", {2, 4}}}});
  CHECK_THAT(search.baseline().schedule, has_text("fuse("));
  for (int trial = 0; trial < 5; ++trial)
    CHECK_THAT(search.ask().value_or(Candidate{"fuse("}).schedule, !has_text("fuse("));
}

}  // namespace
}  // namespace kerntune::testing
