#include "tuner/kernel/dtype.h"

#include <array>
#include <cmath>

namespace kerntune {
namespace {

struct DTypeInfo {
  DType type;
  std::string_view name;
  int bytes;
  DType compute;
  Interval range;
};

constexpr std::array<DTypeInfo, 12> kTypes{{
    {DType::f64, "f64", 8, DType::f64, {}},
    {DType::f32, "f32", 4, DType::f32, {}},
    {DType::f16, "f16", 2, DType::f32, {}},
    {DType::bf16, "bf16", 2, DType::f32, {}},
    {DType::i64, "i64", 8, DType::i64, {}},
    {DType::i32, "i32", 4, DType::i32, {INT32_MIN, INT32_MAX}},
    {DType::i8, "i8", 1, DType::i32, {INT8_MIN, INT8_MAX}},
    {DType::u8, "u8", 1, DType::i32, {0, UINT8_MAX}},
    {DType::boolean, "bool", 1, DType::boolean, {0, 1}},
    {DType::i16, "i16", 2, DType::i32, {INT16_MIN, INT16_MAX}},
    {DType::u16, "u16", 2, DType::i32, {0, UINT16_MAX}},
    {DType::u32, "u32", 4, DType::i64, {0, UINT32_MAX}},
}};

const DTypeInfo& info(DType type) { return kTypes[static_cast<size_t>(type)]; }

}  // namespace

std::string_view name_of(DType type) { return info(type).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeInfo& candidate : kTypes) {
    if (candidate.name == name) return candidate.type;
  }
  return std::nullopt;
}

int bytes_of(DType type) { return info(type).bytes; }
bool is_float(DType type) { return type == DType::f64 || compute_type(type) == DType::f32; }
DType compute_type(DType type) { return info(type).compute; }
Interval range_of(DType type) { return info(type).range; }

int64_t wrapped(int64_t value, DType type) {
  switch (type) {
    case DType::i32: return static_cast<int32_t>(value);
    case DType::u32: return static_cast<uint32_t>(value);
    case DType::i16: return static_cast<int16_t>(value);
    case DType::u16: return static_cast<uint16_t>(value);
    case DType::i8: return static_cast<int8_t>(value);
    case DType::u8: return static_cast<uint8_t>(value);
    case DType::boolean: return value != 0 ? 1 : 0;
    default: return value;
  }
}

DType bits_type(DType format) {
  return format == DType::f64 ? DType::i64 : format == DType::f32 ? DType::i32 : DType::u16;
}

int64_t saturated(double value, DType type) {
  if (type == DType::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const Interval range = range_of(type);
  if (value <= static_cast<double>(range.low)) return range.low;
  if (value >= static_cast<double>(range.high)) return range.high;
  return static_cast<int64_t>(value);
}

}  // namespace kerntune
