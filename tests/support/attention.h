#pragma once

#include <fmt/format.h>

#include <string>

namespace kerntune::testing {

struct Attention {
  int heads = 1;
  int queries = 64;
  int keys = 64;
  int depth = 16;
  std::string type = "f32";
  std::string mask = "0 < 1";  // On i and j.
  std::string masked = "-inf";
  std::string added = "0";

  // A kernel's body.
  std::string text() const {
    return fmt::format(R"(size H = {0}, R = {1}, C = {2}, D = {3}
      in Q: {4}[H, R, D]
      in K: {4}[H, C, D]
      in V: {4}[H, C, D]
      out O: f32[H, R, D]
      tmp S: f32[H, R, C]
      tmp M: f32[H, R]
      tmp P: f32[H, R, C]
      tmp L: f32[H, R]
      S[h, i, j] = where({5}, sum(d < D: Q[h, i, d] * K[h, j, d]) + {7}, {6})
      M[h, i] = max(j < C: S[h, i, j])
      P[h, i, j] = exp(S[h, i, j] - M[h, i])
      L[h, i] = sum(j < C: P[h, i, j])
      O[h, i, d] = sum(j < C: {4}(P[h, i, j]) * V[h, j, d]) / L[h, i])",
                       heads, queries, keys, depth, type, mask, masked, added);
  }
};

}  // namespace kerntune::testing
