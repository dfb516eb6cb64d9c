#pragma once

#include <string_view>

#include "tuner/target/target.h"

namespace kerntune {

// This machine's CPU, with a warm cache, `threads` set to usable_cores() and no compiler.
// KERNTUNE_CPU_ISA may narrow the instruction set. Throws Error if that one is not on offer.
Target host_cpu();

// The same with the C compiler, which it runs once. That takes a few milliseconds. Throws Error,
// naming the cause and the fix, if there is none.
Target detect_cpu_target();

// The cores this process may use, given its affinity mask and its control group's quota.
int usable_cores();

// What Linux lists in /proc/cpuinfo for a CPU that runs code built for one of cpu_isas().
std::vector<std::string> cpu_flags_of(std::string_view isa);

// Whether this machine can run code built for one of cpu_isas().
bool host_supports(std::string_view isa);

}  // namespace kerntune
