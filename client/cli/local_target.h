// What --device means when no daemon is asked.
#pragma once

#include <string>

#include "client/cli/options.h"
#include "tuner/target/target.h"

namespace kerntune::cli {

// Whether `device` selects this machine's CPU. Needs no compiler.
bool is_local_device(const std::string& device);

// This machine's device, exactly as a worker here offers it. Throws InputError if `device` names
// another, and Error if there is no compiler.
Target local_device(const std::string& device);

// The target to generate code for when nothing is timed, with --threads and --cache applied. It is
// this machine's CPU, or a typical one if --device names another instruction set. It needs no
// compiler, and names none.
Target untimed_target(const Options& options);

}  // namespace kerntune::cli
