#pragma once

#include "tuner/kernel/kernel.h"
#include "tuner/target/roofline.h"

namespace kerntune {

// Whether the roofline's f32 peak binds it. Narrower types may have faster units.
bool is_bound_by_peak(const Kernel& kernel);

// The time below which no schedule can go. 0 if the roofline does not tell.
double least_ms(const Kernel& kernel, const Roofline& roofline);

}  // namespace kerntune
