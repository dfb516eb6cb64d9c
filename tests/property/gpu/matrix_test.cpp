// Tensor cores on the test double: narrow and scaled factors, pipelines, swizzles and wide stores.
#include <fmt/format.h>

#include <array>
#include <sstream>

#include "tests/catch.h"
#include "tests/property/gpu/device.h"
#include "tuner/tunable/formula.h"

namespace kerntune {
namespace {

Kernel product(std::string_view tensors, std::string_view result, std::string_view term,
               std::array<int64_t, 3> sizes) {
  return kernel_of(
      fmt::format("size M = {}, N = {}, K = {}\n{}\nout C: {}[M, N]\nC[i, j] = sum(k < K: {})",
                  sizes[0], sizes[1], sizes[2], tensors, result, term));
}

// The heuristic's, and others with all ways to pack.
std::vector<std::string> on_tensor_cores(const Kernel& kernel, const Target& target, uint64_t seed,
                                         int count) {
  const Candidate baseline = KernelSearch(kernel, target, {}).baseline();
  KnobChoices space;
  for (const auto& [knob, value] : Tunable(kernel)->named(baseline).config) {
    if (knob.starts_with("fuse.")) space[knob] = {value};
    if (knob.starts_with("group.")) space[knob] = {1};
  }
  space["matrix"] = {1};
  space["upcast.i"] = {1, 2};
  space["upcast.j"] = {2, 3, 4, 8};
  std::vector<std::string> schedules =
      candidates(kernel, target, {.seed = seed, .space = space}, count);
  CHECK_THAT(schedules.back(), has_text(":matrix"));
  schedules.push_back(baseline.schedule);
  return schedules;
}

TEST_CASE("bytes of either sign are multiplied on tensor cores", "[matrix]") {
  const Device device("cuda");
  for (uint64_t seed : seeds(6)) {
    INFO("seed " << seed);
    Random random(seed);
    const bool by_rows = seed % 3 != 0;
    const std::string tensors =
        fmt::format("in A: {}[M, K]\nin B: {}[{}]", (seed & 1) != 0 ? "u8" : "i8",
                    (seed & 2) != 0 ? "u8" : "i8", by_rows ? "N, K" : "K, N");
    const Kernel kernel = product(tensors, seed == 4 ? "i8" : "i32",
                                  by_rows ? "A[i, k] * B[j, k]" : "A[i, k] * B[k, j]",
                                  {random.between(17, 40), 16 * random.between(2, 5),
                                   random.pick(std::array{100, 272, 320})});
    device.check(kernel, on_tensor_cores(kernel, device.target, seed, 3));
  }
}

constexpr std::string_view kNibbles =
    "in A: f16[M, K]\nin W: u8[N, K // 2] range(0, 255)\nin S: f16[N, K // 32]";
constexpr std::string_view kNibble = "((W[j, k // 2] >> 4 * (k % 2) & 15) - 8)";

TEST_CASE("weights are widened or scaled on their way to tensor cores", "[matrix]") {
  const Device device("cuda");
  const std::vector<std::pair<std::string_view, std::string>> forms{
      {"in A: bf16[M, K]\nin W: i8[N, K]", "A[i, k] * W[j, k]"},
      {"in A: f16[M, K]\nin W: u8[K, N]\nin Z: u8[N]", "A[i, k] * (W[k, j] - Z[j])"},
      {"in A: bf16[M, K]\nin W: i8[N, K]\nin S: f32[N]", "A[i, k] * (W[j, k] * S[j]) * 0.5"},
      {"in A: f16[M, K]\nin W: i8[N, K]\nin S: f32[N, K // 8]", "A[i, k] * W[j, k] * S[j, k // 8]"},
      {kNibbles, fmt::format("A[i, k] * f16({} * S[j, k // 32])", kNibble)},
      {kNibbles, fmt::format("A[i, k] * {} * S[j, k // 32]", kNibble)},
      {kNibbles, fmt::format("A[i, k] * ({} * S[j, k // 32])", kNibble)}};
  for (uint64_t seed : seeds(forms.size())) {
    const auto& [tensors, term] = forms[seed % forms.size()];
    INFO("seed " << seed << ": " << term);
    Random random(seed);
    const Kernel kernel =
        product(tensors, random.pick(std::array{"f32", "bf16"}), term,
                {random.between(17, 40), 8 * random.between(3, 9), 32 * random.between(3, 9)});
    device.check(kernel, on_tensor_cores(kernel, device.target, seed, 3));
  }
}

TEST_CASE("fragments load across the barrier, and results leave in whole runs", "[matrix]") {
  const Device device("cuda");
  const auto [result, buffers, option] = GENERATE(table<std::string, int, std::string>(
      {{"f32", 2, ""}, {"f16", 3, ",swizzled"}, {"u8", 4, ",swizzled"}}));
  const Kernel kernel =
      product("in A: f16[M, K]\nin B: f16[K, N]", result, "A[i, k] * B[k, j]", {21, 112, 168});
  const std::string schedule = positional_schedule(
      kernel, fmt::format("C: j/64:grid i/16:local k/32 pack(A,buffers={0}{1}) "
                          "pack(B,buffers={0}{1}) k/16%2:unroll j/8%8:upcast i%16:matrix "
                          "j%8:matrix k%16:matrix",
                          buffers, option));
  device.check(kernel, {schedule});
  const std::string source = generate(kernel, device.target, schedule).source;
  const std::string stored = result == "f32" ? "f32x4" : result == "f16" ? "u16x8" : "u8x16";
  CHECK_THAT(source, has_text("*(kt_" + stored + " *)(a2"));
  CHECK_THAT(source.substr(source.rfind("__syncthreads")), has_text("kt_load_matrices"));
}

TEST_CASE("a long sum is carried over in an overlapped loop", "[matrix]") {
  const Device device("cuda");
  const Kernel kernel =
      product("in A: f16[M, K]\nin B: f16[N, K]", "f32", "A[i, k] * B[j, k]", {16, 16, 4200});
  device.check(kernel, {positional_schedule(
                           kernel,
                           "C: k/32 pack(A,buffers=3) pack(B,buffers=3) k/16%2:unroll j/8:upcast "
                           "i%16:matrix j%8:matrix k%16:matrix")});
}

TEST_CASE("a scale of a whole sum is applied once, to each of its parts", "[matrix]") {
  const Device device("cuda");
  const auto [type, result, length, loops] = GENERATE(
      table<std::string, std::string, int, std::string>({{"f16", "f32", 4200, "k/32"},
                                                         {"f16", "f16", 250, "k/128:grid k/32%4"},
                                                         {"i8", "i32", 250, "k/32"}}));
  const bool is_integer = type == "i8";
  const Kernel kernel = product(
      fmt::format("in A: {}[M, K]\nin B: i8[N, K]\nin R: {}[M]\nin S: {}[N]", type, result, result),
      result, "(A[i, k] * R[i]) * (B[j, k] * S[j])", {13, 21, length});
  device.check(kernel, {positional_schedule(
                           kernel, fmt::format("C: {} pack(A,buffers=3) pack(B,buffers=3) {} "
                                               "j/8:upcast i%16:matrix j%8:matrix k%{}:matrix",
                                               loops, is_integer ? "" : "k/16%2:unroll",
                                               is_integer ? 32 : 16))});
}

TEST_CASE("a convolution's channels are copied in whole runs, in either layout", "[matrix]") {
  const Device device("cuda");
  const bool is_last = GENERATE(true, false);
  const Kernel kernel = kernel_of(is_last ? R"(size N = range(2, 3)
    in X: f16[N, 7, 9, 32]
    in W: f16[64, 3, 3, 32]
    out Y: f16[N, 7, 9, 64]
    Y[n, y, x, k] = sum(r < 3, s < 3, c < 32: X[n, y + r - 1, x + s - 1, c else 0] * W[k, r, s, c]))"
                                          : R"(size H = range(9, 10)
    in X: f16[2, 32, H, 8]
    in W: f16[64, 32, 3, 3] constant
    out Y: f16[2, 64, H, 8]
    Y[n, k, y, x] = sum(c < 32, r < 3, s < 3: X[n, c, y + r - 1, x + s - 1 else 0] * W[k, c, r, s]))");
  Random random(seeds(1)[0]);
  const std::vector<std::string> schedules = random_schedules(kernel, device.target, 2, random);
  CHECK(schedules.back().starts_with("transpose();") != is_last);
  device.check(kernel, schedules);
  const std::string source = generate(kernel, device.target, schedules.back()).source;
  CHECK_THAT(source, has_text("kt_copy_async<16>") && has_text("kt_mma_f16"));
}

TEST_CASE("a convolution's borders are tested once for each tap", "[matrix]") {
  const Device device("cuda");
  const auto [taps, channels, buffers] =
      GENERATE(table<int, int, int>({{3, 32, 3}, {3, 64, 2}, {5, 32, 4}, {7, 32, 3}}));
  const Kernel kernel = kernel_of(fmt::format(R"(size R = {}, C = {}
    in X: f16[2, 5, 6, C]
    in W: f16[16, R, R, C]
    out Y: f32[2, 5, 6, 16]
    Y[n, y, x, k] = sum(r < R, s < R, c < C:
                        X[n, y + r - R // 2, x + s - R // 2, c else 0] * W[k, r, s, c]))",
                                              taps, channels));
  const std::string schedule = positional_schedule(
      kernel, fmt::format("Y: (n,y,x)/32:grid (n,y,x)/16%2:local (r,s,c)/32 pack(X,buffers={0}) "
                          "pack(W,buffers={0}) (r,s,c)/16%2:unroll k/8:upcast (n,y,x)%16:matrix "
                          "k%8:matrix (r,s,c)%16:matrix",
                          buffers));
  device.check(kernel, {schedule});
  const std::string nest = explain(kernel, device.target, {}, schedule).passes.at(0).loop_nest;
  CHECK((nest.find("masks") != std::string::npos) == (taps < 7));
}

TEST_CASE("a buffered gather reads no index past the last") {
  const Device device("cuda");
  const Kernel kernel = kernel_of(
      "in I: i32[64]\nin B: f32[9, 32]\nout Y: f32[32]\nY[j] = sum(k < 64: B[I[k], j else 0])");
  const std::string schedule = positional_schedule(kernel, "Y: j:local k/4 pack(B,buffers=3) k%4");
  device.check(kernel, {schedule});
  // The double's compiler drops a load whose value is not used, so the source must show the test.
  const std::string source = generate(kernel, device.target, schedule).source;
  std::istringstream loop(source.substr(source.rfind("__syncthreads")));
  int loads = 0;
  for (std::string line; std::getline(loop, line);) {
    if (line.find("a0") == std::string::npos || line.find(" = ") == std::string::npos) continue;
    CHECK_THAT(line, has_text(" ? "));
    ++loads;
  }
  CHECK(loads > 0);
}

TEST_CASE("a narrow index does not widen the copy of what it gathers", "[matrix]") {
  Device device("cuda");
  device.target.tf32 = true;
  const Kernel kernel = product("in I: i16[K]\nin A: f32[M, K]\nin B: f32[30, N]", "f32",
                                "A[i, k] * B[I[k], j else 0]", {32, 64, 128});
  const std::vector<std::string> schedules = on_tensor_cores(kernel, device.target, 0, 2);
  device.check(kernel, schedules);
  for (const std::string& schedule : schedules)
    CHECK_THAT(generate(kernel, device.target, schedule).source, !has_text("kt_copy_async<32>"));
}

TEST_CASE("a matrix of depth 8 is in TF32, even if narrower types hold its factors", "[matrix]") {
  Device device("cuda");
  device.target.tf32 = true;
  const std::string term =
      GENERATE("f32(A[i, k]) * f32(B[j, k])", "(A[i, k] * R[i]) * (B[j, k] * S[j])",
               "X[i, k] * B[j, k] * S[j]");
  const Kernel kernel =
      product("in A: i8[M, K]\nin X: f32[M, K]\nin B: i8[N, K]\nin R: f32[M]\nin S: f32[N]", "f32",
              term, {32, 32, 160});
  device.check(kernel,
               {positional_schedule(
                   kernel, fmt::format("C: i/16:local k/32 pack({},buffers=3) pack(B,buffers=3) "
                                       "k/8%4:unroll j/8:upcast i%16:matrix j%8:matrix k%8:matrix",
                                       term[0] == 'X' ? 'X' : 'A'))});
}

TEST_CASE("attention on tensor cores gives a block many rows") {
  const int length = GENERATE(512, 1000, 2048);
  const Kernel kernel = kernel_of(fmt::format(R"(size L = {}
    in Q: f16[32, L, 64]
    in K: f16[32, L, 64]
    in V: f16[32, L, 64]
    tmp S: f32[32, L, L]
    tmp M: f32[32, L]
    tmp P: f32[32, L, L]
    tmp T: f32[32, L]
    out O: f16[32, L, 64]
    S[h, i, j] = sum(d < 64: Q[h, i, d] * K[h, j, d])
    M[h, i] = max(j < L: S[h, i, j])
    P[h, i, j] = exp(S[h, i, j] - M[h, i])
    T[h, i] = sum(j < L: P[h, i, j])
    O[h, i, d] = sum(j < L: f16(P[h, i, j]) * V[h, j, d]) / T[h, i])",
                                              length));
  CHECK_THAT(KernelSearch(kernel, generic_cuda(90), {}).baseline().schedule, has_text("online="));
}

TEST_CASE("explain says why a stage has no tensor cores") {
  const auto said = [](std::string_view tensors, std::string_view term, int64_t rows = 256,
                       int capability = 90) {
    const Kernel kernel = product(tensors, "f32", term, {rows, 256, 256});
    const Target target = generic_cuda(capability);
    const std::string schedule = KernelSearch(kernel, target, {}).baseline().schedule;
    return explain(kernel, target, {}, schedule).tensor_cores;
  };
  const std::string plain = "A[i, k] * B[j, k]";
  const std::string halves = "in A: f16[M, K]\nin B: f16[N, K]";
  CHECK(said(halves, plain) == "C: used for f16 times f16\n");
  CHECK_THAT(said(halves, plain, 256, 75), has_text("sm_80"));
  CHECK_THAT(said(halves, plain, 1), has_text("longer than 1"));
  CHECK_THAT(said("in A: f32[M, K]\nin B: f32[N, K]", plain, 1), has_text("a single row"));
  CHECK_THAT(said(halves, "A[i, k] + B[j, k]"), has_text("not a sum of products"));
  CHECK_THAT(said("in A: f16[M, K]\nin B: bf16[N, K]", plain), has_text("--tf32"));
  CHECK_THAT(said("in A: bf16[M, K]\nin B: i16[N, K]", plain), has_text("no 16-bit type"));
  CHECK_THAT(said("in A: i8[M, K]\nin B: i16[N, K]", plain), has_text("may not fit i8 or u8"));
  CHECK_THAT(said("in A: f64[M, K]\nin B: f64[N, K]", plain), has_text("not in f64"));
  CHECK_THAT(said(halves + "\nin S: f32[N, 32]", plain + " * S[j, k // 8]"),
             has_text("scaled after each instruction"));
}

}  // namespace
}  // namespace kerntune
