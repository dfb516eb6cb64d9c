#pragma once

#include "worker/gpu/opencl_api.h"

namespace kerntune::opencl {

// The devices of all platforms, in the order that "opencl:N" counts.
std::vector<cl_device_id> all_devices(const Api& api);

}  // namespace kerntune::opencl
