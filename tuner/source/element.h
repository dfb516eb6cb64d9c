// The types of a source kernel's data, and how near to an answer an output must be.
#pragma once

#include <array>
#include <string_view>

#include "tuner/kernel/dtype.h"

namespace kerntune {

struct Element {
  DType type = DType::f32;  // For an integer that formulas lack, one whose size divides its own.
  int bytes = 4;
  bool is_signed = true;
  bool operator==(const Element&) const = default;
};

struct NamedElement {
  std::string_view name;  // As in a T1 file.
  Element element;
};
inline constexpr std::array<NamedElement, 13> kElements{{
    {"float", {DType::f32, 4}},
    {"double", {DType::f64, 8}},
    {"half", {DType::f16, 2}},
    {"bfloat16", {DType::bf16, 2}},
    {"int8", {DType::i8, 1}},
    {"int16", {DType::u8, 2}},
    {"int32", {DType::i32, 4}},
    {"int64", {DType::i64, 8}},
    {"uint8", {DType::u8, 1, false}},
    {"uint16", {DType::u8, 2, false}},
    {"uint32", {DType::i32, 4, false}},
    {"uint64", {DType::i64, 8, false}},
    {"bool", {DType::boolean, 1, false}},
}};

// An element may be off by the sum of the three amounts.
struct Tolerance {
  double absolute = 0;
  double relative = 0;    // Times the expected element's size.
  double of_typical = 0;  // Times the median size of the expected elements.
  bool is_total = false;  // Whether `absolute` limits the sum of all differences instead.
};

}  // namespace kerntune
