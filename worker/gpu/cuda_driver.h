#pragma once

#include <string>

#include "worker/gpu/cuda_api.h"
#include "worker/gpu/gpu.h"
#include "worker/gpu/nvrtc.h"

namespace kerntune::cuda {

// The driver library, KERNTUNE_CUDA_DRIVER or else libcuda.so.1, with checked calls.
class Driver : public DriverApi {
 public:
  // Does not initialise the driver. Throws Error if there is none.
  Driver();

  // Throws GpuError unless the result is a success.
  void check(const char* function, Result result) const;

  template <typename Call, typename... Arguments>
  void call(const Call& function, Arguments... arguments) const {
    check(function.name, function.address(arguments...));
  }

  // For destructors: a failure is kept for check_releases().
  template <typename Call, typename Handle>
  void release(const Call& function, Handle handle) noexcept {
    const Result result = function.address(handle);
    if (result != Result::success) failed_release_ = {function.name, result};
  }
  void check_releases() const { check(failed_release_.first, failed_release_.second); }

  // As major * 1000 + minor * 10.
  int version() const;
  // The NVRTC whose cubins this driver can load. Throws Error if there is none.
  Nvrtc matching_nvrtc() const;

  // After `init`. They follow CUDA_VISIBLE_DEVICES.
  std::vector<Device> devices() const;
  std::string identity(Device device) const;

 private:
  std::pair<const char*, Result> failed_release_{"", Result::success};
};

}  // namespace kerntune::cuda
