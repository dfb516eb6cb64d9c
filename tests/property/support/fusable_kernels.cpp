#include "tests/property/support/fusable_kernels.h"

#include <fmt/format.h>

#include <vector>

namespace kerntune::testing {
namespace {

using fmt::format;
using Texts = std::vector<std::string>;

std::string any_of(Random& random, const Texts& texts) { return random.pick(texts); }

// Declares what any mask may read, and makes use of it.
std::string mask_inputs(Random& random, int64_t keys) {
  return format("in N: {}[] range(-2, {})\nin B: bool[{}]\n", any_of(random, {"i32", "i64"}),
                keys + 2, keys);
}

// On the axes i and j.
std::string random_mask(Random& random) {
  const auto simple = [&] {
    const int64_t width = random.between(1, 20);
    return any_of(
        random, {"j <= i", "j <= i", format("i + {} > j", width), format("j >= i - {}", width),
                 format("abs(i - j) < {}", width), "j // 8 <= i // 4", "j < N[]", "j >= N[]",
                 "j <= i + N[]", "i < N[]", "i32(j) < i32(N[])", format("j < {}", width), "j != i",
                 "B[j]", format("2 * j > 3 * i - {}", width)});
  };
  if (random.chance(0.6)) return simple();
  const std::string first = simple();
  return format(
      fmt::runtime(any_of(random, {"({} and {})", "({} and {})", "({} or {})", "({} and not {})"})),
      first, simple());
}

std::string masked(Random& random, const std::string& mask, const std::string& value,
                   const std::string& otherwise) {
  if (mask.empty()) return value;
  return random.chance(0.7) ? format("where({}, {}, {})", mask, value, otherwise)
                            : format("where(not {}, {}, {})", mask, otherwise, value);
}

std::string random_rows(Random& random) {
  const std::string sizes =
      format("size R = {}, C = {}\n", random.between(1, 21), random.between(17, 90));
  return sizes + any_of(random, {
                                    R"(in X: f32[R, C] range(-30, 30)
         tmp M: f32[R]
         tmp S: f32[R]
         out Y: f32[R, C]
         M[i] = max(j < C: X[i, j])
         S[i] = sum(j < C: exp(X[i, j] - M[i]))
         Y[i, j] = exp(X[i, j] - M[i]) / S[i])",
                                    R"(inout X: f64[C, R] range(-30, 30)
         out M: f64[R]
         tmp S: f64[R]
         M[i] = min(j < C: X[j, i])
         S[i] = sum(j < C: exp2(M[i] - X[j, i]))
         X[j, i] = M[i] - X[j, i] - log2(S[i]))",
                                    R"(in X: f32[R, C] range(-30, 30)
         in T: i64[R] range(0, 16)
         tmp M: f32[R]
         out Y: f32[R]
         M[i] = max(j < C: X[i, j])
         Y[i] = log(sum(j < C: exp(X[i, j] - M[i]))) + M[i] - X[i, T[i] else 0])",
                                    R"(in X: f16[R, C]
         in G: f32[C]
         tmp M: f32[R]
         tmp V: f32[R]
         out Y: f16[R, C]
         M[i] = sum(j < C: X[i, j]) / C
         V[i] = sum(j < C: (X[i, j] - M[i]) * (X[i, j] - M[i])) / C
         Y[i, j] = (X[i, j] - M[i]) * rsqrt(V[i] + 1e-5) * G[j])",
                                    R"(in X: f32[R, C]
         out H: f32[R, C]
         out A: i32[R]
         out Y: f32[R]
         H[i, j] = X[i, j] * X[i, j]
         A[i] = sum(j < C: i32(X[i, j] > 0))
         Y[i] = sum(j < C: X[i, j]) / sum(j < C: H[i, j]) + prod(j < C: 1 + H[i, j] / 64))",
                                    R"(in X: f32[R, C]
         in W: f32[C, 9]
         tmp H: f16[R, C]
         tmp Z: f32[R, 9]
         out Y: f32[R, 9]
         H[i, k] = maximum(0, sum(d < 9: X[i, d] * W[k, d]))
         Z[i, j] = sum(k < C: H[i, k] * W[k, j])
         Y[i, j] = Z[i, j] * sigmoid(Z[i, j]) + X[i, j])",
                                    R"(in X: f32[R, C]
         tmp A: f32[R, C]
         tmp D: f32[R, C]
         out Y: f32[R, C]
         A[y, x] = sum(r < 3: X[y, x + r - 1 else 0])
         D[y, x] = A[y - 1, x else 1] - A[y + 2, C - 1 - x else 2] * A[y, x + 3 else 3]
         Y[y, x] = max(r < 3, s < 2: D[y - r, 2 * x + s - 5 else -7]))"});
}

std::string random_masked_reduction(Random& random) {
  const int64_t keys = random.between(20, 90);
  const std::string mask = random_mask(random);
  const std::string head = format("size R = {}, C = {}\n{}in X: f32[R, C]\nin W: f32[C, 12]\n",
                                  random.between(2, 40), keys, mask_inputs(random, keys));
  return head + any_of(random, {format("out Y: f32[R, 12]\nY[i, d] = sum(j < C: {})",
                                       masked(random, mask, "X[i, j] * W[j, d]", "0")),
                                format("out Y: f32[R]\nY[i] = max(j < C: {})",
                                       masked(random, mask, "X[i, j]", "-inf")),
                                format("out Y: i32[R]\nY[i] = prod(j < C, d < 3: {})",
                                       masked(random, mask, "2 * i32(X[i, j] > W[j, d]) - 1", "1")),
                                format("out Y: f32[R, C]\nY[i, j] = where({}, sum(d < 12: X[i, d] "
                                       "* W[j, d]), 2 + max(d < 12: W[j, d] - X[i, d]))",
                                       mask)});
}

std::string random_scan(Random& random) {
  const auto [op, identity] = random.pick(std::vector<std::pair<std::string, std::string>>{
      {"sum", "0"}, {"sum", "0"}, {"max", "-inf"}, {"min", "inf"}, {"prod", "1"}});
  const int64_t shift = random.between(-9, 9);
  const std::string mask = any_of(
      random, {"k <= j", "k < j", "k >= j", format("j + {} > k", shift),
               format("k + j < C + {}", shift), "(k <= 2 * j and B[k])", "(j <= k and k % 3 > 0)"});
  const bool by_rows = random.chance(0.7);
  const std::string element = by_rows ? "X[i, k]" : "X[k, i]";
  const std::string term = masked(
      random, mask, op == "prod" || random.chance(0.3) ? format("1 + {} / 16", element) : element,
      random.chance(0.75) ? identity : format("1 - {} / 16", element));
  const std::string shape = by_rows ? "R, C" : "C, R";
  return format(
      "size R = {0}, C = {1}\nin B: bool[C]\nin X: f32[{2}]\nout Y: f32[{2}]\nY[{3}] = {4}(k < C: "
      "{5}){6}",
      random.between(1, 5), random.between(64, 300), shape, by_rows ? "i, j" : "j, i", op, term,
      any_of(random, {"", " / (j + 1)"}));
}

}  // namespace

std::string random_attention(Random& random, const std::string& type) {
  const int64_t keys = random.between(17, 70);
  const int64_t share = random.between(1, 2);
  const std::string head = share == 1 ? "h" : "h // 2";
  const std::string mask = random.chance(0.75) ? random_mask(random) : "";
  const auto maybe_masked = [&](const std::string& value) {
    return masked(random, random.chance(0.25) ? mask : "", value, "0");
  };
  std::string text = format(
      R"(size H = {0}, R = {1}, C = {2}, D = {3}
         {4}in Q: {5}[H, R, D] range(-4, 4)
         in K: {5}[H // {6}, C, D]
         in V: {5}[H // {6}, C, D]
         out O: f32[H, R, D]
         tmp S: f32[H, R, C]
         tmp M: f32[H, R]
         tmp P: f32[H, R, C]
         tmp L: f32[H, R]
      )",
      share * random.between(1, 2), random.between(type == "f32" ? 1 : 16, 40), keys,
      random.pick(std::vector{9, 16, 20}), mask_inputs(random, keys), type, share);
  const std::string score = format("sum(d < D: Q[h, i, d] * K[{}, j, d])", head);
  const std::string scaled = score + any_of(random, {"", " * 0.5", " / sqrt(D)"});
  const std::string low = any_of(random, {"-inf", "-inf", "-1e9", "-3.4e38"});
  Texts scores(3, masked(random, mask, scaled, low));
  if (!mask.empty()) {
    scores.push_back(scaled + " + " + masked(random, mask, "0", low));
    scores.push_back(format("{} - 1e9 * (1 - f32({}))", scaled, mask));
  }
  text += format("S[h, i, j] = {}\n", any_of(random, scores));
  const std::string peak = "max(j < C: S[h, i, j])";
  text += format("M[h, i] = {}\n",
                 any_of(random, {peak, peak, peak, format("maximum({}, -50)", peak)}));
  const std::string weight =
      any_of(random, {"exp(S[h, i, j] - M[h, i])", "exp(S[h, i, j] - M[h, i])",
                      "exp2((S[h, i, j] - M[h, i]) * 1.5)", "exp(S[h, i, j] / 2 - M[h, i] / 2)",
                      "exp(S[h, i, j] - where(M[h, i] == -inf, 0, M[h, i]))"});
  text += format("P[h, i, j] = {}\nL[h, i] = sum(j < C: P[h, i, j])\n", maybe_masked(weight));
  const bool divides_first = random.chance(0.4);
  const std::string factor =
      format("{}({})", type, divides_first ? "P[h, i, j] / L[h, i]" : "P[h, i, j]");
  const std::string term = format("{} * V[{}, j, d]", factor, head);
  return text + format("O[h, i, d] = sum(j < C: {}){}", type == "f32" ? maybe_masked(term) : term,
                       divides_first ? "" : " / L[h, i]");
}

std::string random_fusable_kernel(Random& random) {
  switch (random.below(8)) {
    case 0: return random_scan(random);
    case 1: return random_masked_reduction(random);
    case 2:
    case 3: return random_rows(random);
    case 4: return random_attention(random, any_of(random, {"f16", "bf16"}));
    default: return random_attention(random);
  }
}

}  // namespace kerntune::testing
