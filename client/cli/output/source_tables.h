// What `explain` shows of a source kernel.
#pragma once

#include <string>

#include "tuner/source/source_kernel.h"

namespace kerntune::cli {

std::string summary_of(const SourceKernel& kernel);
// With the conditions.
std::string parameters_table(const SourceKernel& kernel, const Configuration& chosen);
std::string arguments_table(const SourceKernel& kernel);

}  // namespace kerntune::cli
