// Host code that starts a CUDA program's launches, through the runtime or the driver alone.
#pragma once

#include <string>
#include <string_view>

#include "tuner/render/program.h"

namespace kerntune {

// Each gives a function's body. `addresses` are those of the launches' arguments, as "&a0, &a1".
std::string runtime_launches(const Program& program, bool preparing, std::string_view addresses);
// It follows cubin_definitions().
std::string driver_launches(const Program& program, bool preparing, std::string_view addresses);

// What all programs of a source share, and what one adds. Names of the former start with `ktd_`.
std::string_view driver_support();
std::string cubin_definitions(const Program& program, std::string_view cubin);

}  // namespace kerntune
