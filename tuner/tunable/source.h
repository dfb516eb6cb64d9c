// A user's own source as a Tunable. Its knobs are its parameters, a schedule is the text of a
// configuration, and a program is the source under that configuration's defines.
#pragma once

#include <string_view>

#include "tuner/source/source_kernel.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

Tunable tunable_of(SourceKernel kernel);
// Reads a T1 file that holds its sources, and which may come from anyone. Throws InputError.
Tunable source_from_text(std::string_view t1);

// For OpenCL, its scalars are the sizes of the local arguments, which CUDA adds to its shared
// memory. For a CPU, its source ends by
// defining KERNTUNE_FUNCTION as the function to call.
Program program_of(const SourceKernel& kernel, const Configuration& configuration,
                   const Target& target);

}  // namespace kerntune
