// A CPU's instructions for dot products of narrow integers. Each lane of 32 bits holds several
// terms, and gets the sum of their products.
#pragma once

#include <string_view>

#include "tuner/kernel/dtype.h"
#include "tuner/target/target.h"

namespace kerntune {

// An extension that an instruction set's flags do not imply. Generated code reaches it by assembly,
// after asking the CPU, so a target's flags and key do not depend on it.
struct CpuFeature {
  int bit;                 // In DeviceLimits::features.
  std::string_view probe;  // The body of a C function that tells whether the CPU has it.
};

inline constexpr int kAvx512Vnni = 1;
inline constexpr int kAvxVnni = 2;
inline constexpr int kNeonDot = 4;

struct DotUnit {
  std::string_view isa;
  DType first;                // u8, i8 or i16. The second factor is signed, and of the same size.
  const CpuFeature* feature;  // Null if the instruction set has it.
  std::string_view macro;     // Defined where the compiler can name its registers.
  // C statements that add the products of `a` and `b` to `c`.
  std::string_view code;
};

// The best one for that first factor, or null.
const DotUnit* dot_unit(const Target& target, DType first);

}  // namespace kerntune
