#include "worker/gpu/gpu.h"

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "worker/gpu/service_kernels.h"

namespace kerntune {

const GpuDriver& driver_of(DeviceKind kind) {
  static constexpr std::array<GpuDriver, kDeviceKinds.size() - 1> kDrivers{{
      {DeviceKind::cuda, survey_cuda, open_cuda, cuda_compiler, kServiceHeadingForCuda, true},
      {DeviceKind::opencl, survey_opencl, open_opencl, opencl_compiler, kServiceHeadingForOpenCl,
       false},
  }};
  for (const GpuDriver& driver : kDrivers) {
    if (driver.kind == kind) return driver;
  }
  throw Error(fmt::format("there is no GPU driver for {}", name_of(kind)));
}

std::string identity_of(std::span<const unsigned char> uuid) {
  return fmt::format("gpu-{:02x}", fmt::join(uuid, ""));
}

}  // namespace kerntune
