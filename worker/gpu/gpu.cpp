#include "worker/gpu/gpu.h"

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "worker/gpu/service_kernels.h"

namespace kerntune {

void GpuModule::launch(const GpuLaunch& launch, std::span<GpuBuffer* const> buffers,
                       std::span<const uint64_t> numbers) {
  std::vector<GpuParameter> parameters;
  parameters.reserve(buffers.size() + numbers.size());
  for (const GpuBuffer* buffer : buffers) parameters.push_back({buffer});
  for (const uint64_t& number : numbers) {
    parameters.push_back({.value = std::as_bytes(std::span(&number, 1))});
  }
  call(launch, launch.axes(numbers), parameters);
}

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
