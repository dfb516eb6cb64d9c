#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "tuner/base/interval.h"

namespace kerntune {

enum class DType : uint8_t { f64, f32, f16, bf16, i64, i32, i8, u8, boolean, i16, u16, u32 };

// As written in a kernel file.
std::string_view name_of(DType type);
std::optional<DType> dtype_named(std::string_view name);

int bytes_of(DType type);
bool is_float(DType type);
// The type that arithmetic on stored `type` values uses: f64, f32, i64, i32 or boolean.
DType compute_type(DType type);
// The values that an integer or boolean type holds.
Interval range_of(DType type);
// Casts to such a type. An integer wraps around; a real is truncated and clamped to the range.
int64_t wrapped(int64_t value, DType type);
int64_t saturated(double value, DType type);

// The integer type that holds a float type's bits.
DType bits_type(DType format);

// The limits of a float type.
struct FloatFormat {
  int digits;  // Of the significand, with its leading one.
  double epsilon;
  double smallest_normal;
  double largest;
};

constexpr FloatFormat format_of(DType type) {
  switch (type) {
    case DType::f64: return {53, 0x1p-52, 0x1p-1022, std::numeric_limits<double>::max()};
    case DType::f16: return {11, 0x1p-10, 0x1p-14, 65504};
    case DType::bf16: return {8, 0x1p-7, 0x1p-126, 0x1.fep127};
    default: return {24, 0x1p-23, 0x1p-126, std::numeric_limits<float>::max()};
  }
}

}  // namespace kerntune
