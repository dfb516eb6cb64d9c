#pragma once

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"
#include "tuner/target/target.h"

namespace kerntune {

// How far correct code for the kernel may stray from IEEE 754 on the target.
Arithmetic arithmetic_of(const Kernel& kernel, const Target& target);

}  // namespace kerntune
