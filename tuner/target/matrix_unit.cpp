#include "tuner/target/matrix_unit.h"

#include <algorithm>
#include <array>

namespace kerntune {
namespace {

constexpr int kAmpere = 80;

// The layouts are those of `mma.sync` in the PTX manual.
const std::array<MatrixUnit, 3>& units() {
  static const Fragment sums{2, {{0, 0}, {8, 0}}};
  static const Fragment half_a{2, {{0, 0}, {8, 0}, {0, 8}, {8, 8}}};
  static const Fragment half_b{2, {{0, 0}, {0, 8}}};
  static const Fragment tf32_a{1, {{0, 0}, {8, 0}, {0, 4}, {8, 4}}};
  static const Fragment tf32_b{1, {{0, 0}, {0, 4}}};
  static const std::array<MatrixUnit, 3> table{{
      {DType::f16, "f16", 16, 8, 16, half_a, half_b, sums},
      {DType::bf16, "bf16", 16, 8, 16, half_a, half_b, sums},
      {DType::f32, "tf32", 16, 8, 8, tf32_a, tf32_b, sums},
  }};
  return table;
}

}  // namespace

const MatrixUnit* matrix_unit(const Target& target, DType input) {
  if (compute_capability(target) < kAmpere || (input == DType::f32 && !target.tf32)) return nullptr;
  const auto* unit = std::ranges::find(units(), input, &MatrixUnit::input);
  return unit == units().end() ? nullptr : unit;
}

bool has_async_copies(const Target& target) { return compute_capability(target) >= kAmpere; }

}  // namespace kerntune
