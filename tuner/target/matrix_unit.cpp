#include "tuner/target/matrix_unit.h"

#include <algorithm>
#include <array>

namespace kerntune {
namespace {

constexpr int kAmpere = 80;

// The layouts are those of `mma.sync` in the PTX manual, and of CUTLASS's mma_traits_sm80.hpp.
const std::array<MatrixUnit, 7>& units() {
  static const Fragment sums{2, {{0, 0}, {8, 0}}};
  static const Fragment half_a{2, {{0, 0}, {8, 0}, {0, 8}, {8, 8}}};
  static const Fragment half_b{2, {{0, 0}, {0, 8}}};
  static const Fragment tf32_a{1, {{0, 0}, {8, 0}, {0, 4}, {8, 4}}};
  static const Fragment tf32_b{1, {{0, 0}, {0, 4}}};
  static const Fragment byte_a{4, {{0, 0}, {8, 0}, {0, 16}, {8, 16}}};
  static const Fragment byte_b{4, {{0, 0}, {0, 16}}};
  using enum DType;
  static const std::array<MatrixUnit, 7> table{{
      {f16, f16, f32, "f16", "f32.f16.f16.f32", 16, 8, 16, half_a, half_b, sums},
      {bf16, bf16, f32, "bf16", "f32.bf16.bf16.f32", 16, 8, 16, half_a, half_b, sums},
      {f32, f32, f32, "tf32", "f32.tf32.tf32.f32", 16, 8, 8, tf32_a, tf32_b, sums},
      {i8, i8, i32, "s8_s8", "s32.s8.s8.s32", 16, 8, 32, byte_a, byte_b, sums},
      {i8, u8, i32, "s8_u8", "s32.s8.u8.s32", 16, 8, 32, byte_a, byte_b, sums},
      {u8, i8, i32, "u8_s8", "s32.u8.s8.s32", 16, 8, 32, byte_a, byte_b, sums},
      {u8, u8, i32, "u8_u8", "s32.u8.u8.s32", 16, 8, 32, byte_a, byte_b, sums},
  }};
  return table;
}

}  // namespace

const MatrixUnit* matrix_unit(const Target& target, DType a, DType b) {
  if (compute_capability(target) < kAmpere || (a == DType::f32 && !target.tf32)) return nullptr;
  const auto* unit = std::ranges::find_if(
      units(), [&](const MatrixUnit& one) { return one.a_type == a && one.b_type == b; });
  return unit == units().end() ? nullptr : unit;
}

bool has_async_copies(const Target& target) { return compute_capability(target) >= kAmpere; }

}  // namespace kerntune
