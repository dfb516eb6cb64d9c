#pragma once

#include <optional>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// What one run of a kernel must do, whatever its schedule. It turns times into GFLOP/s and GB/s.
struct Work {
  double operations = 0;  // Arithmetic on values, not on indices. A multiply-add is two.
  double bytes = 0;       // Each argument once, and an `inout` twice.
};

Work work_of(const Kernel& kernel);

// The exponent, if the node is a `pow` that a few products or a square root can stand for.
std::optional<double> small_exponent(const Kernel& kernel, const Node& node);
// Whether it takes a polynomial or a root, and not just an instruction or a few.
bool is_costly(const Kernel& kernel, const Node& node);

}  // namespace kerntune
