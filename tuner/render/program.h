#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Raised when a release lowers or renders differently. Results of an older one are stale.
inline constexpr int kGeneratorVersion = 1;

// Generated code for one schedule of one kernel. It holds none of the kernel's names.
//
// For a CPU, `source` is a C file that exports nothing and defines
//   static void kt_kernel(const float *a0, float *a1, ..., void *scratch);
// with one pointer per kernel argument. `scratch` is 64-byte aligned and holds garbage.
struct Program {
  std::string source;
  int64_t scratch_bytes = 0;
  bool operator==(const Program&) const = default;
};

// The program's source followed by the exports `symbol` and `symbol_scratch_bytes`. Throws
// InputError, with a hint at --symbol, if the name would clash with C, libc or the generated code.
std::string export_source(const Program& program, const Kernel& kernel, std::string_view symbol);

}  // namespace kerntune
