#include "tuner/tunable/roofline_probe.h"

#include <fmt/format.h>

#include <algorithm>

namespace kerntune {
namespace {

constexpr int64_t kRowElements = 4096;
constexpr int64_t kSums = 12;  // Enough to keep two multipliers busy.

// Each sum's other factor stays in a register, so multiplying and adding is all that it does.
Tunable arithmetic_probe(int64_t sums) {
  return tunable_from_text(
      fmt::format("kernel arithmetic {{\n in A: f32[{0}]\n in B: f32[{1}]\n"
                  "out Y: f32[{0}]\n Y[i] = sum(k < {1}: A[i] * B[k])\n}}",
                  sums, kRowElements));
}

Tunable memory_probe(int64_t bytes) {
  return tunable_from_text(
      fmt::format("kernel memory {{\n in A: f32[{0}, {1}]\n out Y: f32[{0}]\n"
                  "Y[i] = sum(j < {1}: A[i, j])\n}}",
                  bytes / sizeof(float) / kRowElements, kRowElements));
}

}  // namespace

std::vector<RooflineProbe> roofline_probes(const Target& target) {
  const int64_t lanes = target.limits.vector_bytes / bytes_of(DType::f32);
  const int64_t threads = target.is_gpu() ? 1024 * std::max(1, target.limits.compute_units)
                                          : 32 * lanes * target.threads;
  KnobChoices space{{"upcast.i", {kSums}}, {"unroll.k", {4, 8}}};
  if (target.is_gpu()) {
    space.insert({{"group.k", {1}}, {"split.k", {1}}});
  } else {
    space.insert({{"vector.i", {lanes}}, {"vector.k", {1}}, {"upcast.k", {1}}, {"pack.A", {0}}});
  }
  std::vector<RooflineProbe> probes{{arithmetic_probe(kSums * threads), std::move(space)}};
  // They lie in successive levels of a CPU's caches.
  for (const int64_t bytes : {1 << 20, 8 << 20, 64 << 20}) {
    probes.push_back({memory_probe(bytes), {}, bytes});
  }
  return probes;
}

}  // namespace kerntune
