#pragma once

#include <string>
#include <string_view>

#include "tuner/target/matrix_unit.h"

namespace kerntune {

// What every CUDA or OpenCL source starts with.
std::string_view gpu_heading(DeviceKind kind);

// The definition of the GPU function `kt_<name>`.
//
// CUDA's inline PTX stands only in these functions, and under `#ifdef __CUDACC__`. A host compiler
// can therefore build the same text after a header that defines them.
std::string gpu_helper(DeviceKind kind, std::string_view name);
// The same for `kt_mma_<unit.name>`.
std::string matrix_helper(const MatrixUnit& unit);

}  // namespace kerntune
