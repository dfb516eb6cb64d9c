#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "tuner/target/matrix_unit.h"

namespace kerntune {

// How one kind of device spells C. Strings with braces are formats, whose arguments are listed
// beside them. What a dialect has no use for is empty.
struct Dialect {
  std::array<std::string_view, 8> integers;  // i8, u8, i16, u16, i32, u32, i64, u64
  std::string_view vector_name;              // element's C type, lanes, element's short name
  std::string_view vector_definition{};      // element's C type, name, bytes, lanes
  std::string_view math;                     // libm's name, "f" for f32
  // An addition, subtraction or product that is never fused: 'f' or 'd', its name, two operands.
  std::string_view rounded{};
  bool fuses_products = true;  // Whether `a + b * c` may be fused without a call of fma.
  // What follows the comment on the arguments: symbol, bytes of scratch.
  std::string_view scratch_note;
  std::string_view reserved_names{};  // A regular expression of those beyond C's.

  // The rest is only for GPUs.
  std::string_view heading{};
  std::string_view function{};  // threads, name, parameters, the rest of CUDA's launch bounds
  std::string_view restrict_word{};
  std::string_view global_space{};
  std::string_view shared_space{};
  std::string_view shared_array{};  // element type, name, elements, offset in bytes
  std::string_view block{};
  std::string_view thread{};
  std::string_view barrier{};
  std::string_view global_barrier{};  // Also for the block's stores to global memory.
  std::string_view vector_literal{};  // type, elements
  std::string_view vector_element{};  // vector, lane
  bool has_extremes = false;          // Whether it has the helpers `max` and `min`.
  std::map<std::string_view, std::string_view> (*helpers)() = nullptr;

  // The definition of the function `kt_<name>`. CUDA's inline PTX stands only in these functions,
  // under `#ifdef __CUDACC__`, so a host compiler can build the same text after its own versions.
  std::string helper(std::string_view name) const;
};

const Dialect& dialect_of(DeviceKind kind);

// The definition of `kt_mma_<unit.name>`.
std::string matrix_helper(const MatrixUnit& unit);

}  // namespace kerntune
