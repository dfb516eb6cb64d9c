// What --device means when no daemon is asked. Only the kinds of device that it could name are
// surveyed, since loading a GPU's driver takes longer than a cached answer.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments/options.h"
#include "tuner/target/target.h"
#include "worker/device/backend.h"

namespace kerntune::cli {

// Whether `device` selects one of this machine's. Needs no C compiler.
bool is_local_device(const std::string& device);

// This machine's devices that `device` selects, best first, exactly as a worker here offers them.
// They are of one kind, and an OpenCL device that is really the CPU never follows another. Throws
// InputError, ending in `hint`, if there is none, and Error if a CPU has no compiler.
std::vector<LocalDevice> local_devices(const std::string& device, const std::string& hint = "");

// The target to generate code for when nothing is timed, with the options applied. It is this
// machine's device, or failing that, the built-in description that --device names. It needs no C
// compiler.
Target untimed_target(const TargetOptions& options);

}  // namespace kerntune::cli
