#pragma once

#include <string>

#include "tuner/lower/loop_nest.h"

namespace kerntune {

// Indented pseudo-code for people, with long runs of stores and long expressions cut short.
std::string print_loop_nest(const LoopNest& nest);

}  // namespace kerntune
