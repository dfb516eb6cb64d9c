#pragma once

#include "tuner/kernel/kernel.h"
#include "tuner/target/roofline.h"

namespace kerntune {

// The time below which no schedule can go. 0 if the roofline does not tell.
double least_ms(const Kernel& kernel, const Roofline& roofline);

}  // namespace kerntune
