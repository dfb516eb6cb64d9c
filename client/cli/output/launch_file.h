#pragma once

#include <string>

#include "tuner/kernel/kernel.h"
#include "tuner/render/program.h"
#include "tuner/target/target.h"

namespace kerntune::cli {

// The JSON that goes beside an emitted .cl file: all that a host program needs to build and run it.
// docs/commands.md lists its fields.
std::string launch_file_text(const Program& program, const Kernel& kernel, const Target& target);

}  // namespace kerntune::cli
