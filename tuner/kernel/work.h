#pragma once

#include "tuner/kernel/kernel.h"

namespace kerntune {

// What one run of a kernel must do, whatever its schedule. It turns times into GFLOP/s and GB/s.
struct Work {
  double operations = 0;  // Arithmetic on values, not on indices. A multiply-add is two.
  double bytes = 0;       // Each argument once, and an `inout` twice.
};

Work work_of(const Kernel& kernel);

}  // namespace kerntune
