// Finds the OpenCL devices, and what they can do.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "worker/gpu/opencl_api.h"

namespace kerntune {
namespace opencl {
namespace {

// From OpenCL 3.0. A device may refuse it, as it may the keys of extensions.
constexpr cl_device_info kPreferredGroupMultiple = 0x1067;

// Some drivers report a first-level cache as that of global memory.
constexpr int64_t kSmallestLastCache = 1 << 20;

class Device {
 public:
  Device(const Api& api, cl_device_id id) : api_(api), id_(id) {}

  std::string text(cl_device_info key) const { return text_of(api_.clGetDeviceInfo, id_, key); }

  template <typename T>
  T value(cl_device_info key) const {
    return value_of<T>(api_.clGetDeviceInfo, id_, key);
  }

  // Zero if the device does not know the key.
  template <typename T>
  T optional_value(cl_device_info key) const {
    T answer{};
    const cl_int code = api_.clGetDeviceInfo.address(id_, key, sizeof answer, &answer, nullptr);
    return code == CL_SUCCESS ? answer : T{};
  }

  // Empty if it is usable.
  std::string shortcoming() const {
    if (value<cl_bool>(CL_DEVICE_AVAILABLE) == CL_FALSE) return "is not available";
    if (value<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "has no compiler";
    const std::string language = text(CL_DEVICE_OPENCL_C_VERSION);
    const bool old = language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1");
    return old ? "lacks OpenCL C 1.2" : "";
  }

  GpuDescription describe(int index) const {
    const auto platform = value<std::array<cl_platform_id, 1>>(CL_DEVICE_PLATFORM)[0];
    const auto arithmetic = value<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
    return {.index = index,
            .identity = identity(index),
            .model = text(CL_DEVICE_NAME),
            .compiler = text_of(api_.clGetPlatformInfo, platform, CL_PLATFORM_NAME),
            .driver = text(CL_DRIVER_VERSION),
            .exact_division = (arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
            .limits = limits()};
  }

 private:
  std::string identity(int index) const {
    if ((value<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0) return kHostIdentity;
    using Uuid = std::array<unsigned char, 16>;
    const auto uuid = optional_value<Uuid>(CL_DEVICE_UUID_KHR);
    return uuid != Uuid{} ? identity_of(uuid) : fmt::format("opencl-{}", index);
  }

  int warp_threads() const {
    for (const cl_device_info key : {CL_DEVICE_WARP_SIZE_NV, CL_DEVICE_WAVEFRONT_WIDTH_AMD}) {
      if (const auto threads = optional_value<cl_uint>(key)) return static_cast<int>(threads);
    }
    return static_cast<int>(optional_value<size_t>(kPreferredGroupMultiple));
  }

  DeviceLimits limits() const {
    std::vector<size_t> extents(value<cl_uint>(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
    call(api_.clGetDeviceInfo, id_, CL_DEVICE_MAX_WORK_ITEM_SIZES, extents.size() * sizeof(size_t),
         extents.data(), nullptr);
    const size_t threads = std::min(extents.at(0), value<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE));
    const auto cache = static_cast<int64_t>(value<cl_ulong>(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE));
    return {.l2_bytes = cache >= kSmallestLastCache ? cache : 0,
            .compute_units = static_cast<int>(value<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS)),
            .warp_threads = warp_threads(),
            .block_threads = static_cast<int>(threads),
            .shared_bytes = static_cast<int64_t>(value<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE))};
  }

  const Api& api_;
  cl_device_id id_;
};

}  // namespace

std::vector<cl_device_id> all_devices(const Api& api) {
  cl_uint count = 0;
  const cl_int code = api.clGetPlatformIDs.address(0, nullptr, &count);
  if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0)) return {};
  check(api.clGetPlatformIDs.name, code);
  std::vector<cl_platform_id> platforms(count);
  call(api.clGetPlatformIDs, count, platforms.data(), nullptr);

  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    // A driver without its hardware fails in many ways, and must not hide the others.
    if (api.clGetDeviceIDs.address(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
            CL_SUCCESS ||
        count == 0) {
      continue;
    }
    devices.resize(devices.size() + count);
    call(api.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, &devices[devices.size() - count],
         nullptr);
  }
  return devices;
}

}  // namespace opencl

GpuSurvey survey_opencl() {
  const opencl::Api api = opencl::load_api();
  const std::vector<cl_device_id> ids = opencl::all_devices(api);
  if (ids.empty()) {
    throw Error("no device. Install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU.");
  }
  GpuSurvey survey;
  for (int index = 0; index < std::ssize(ids); ++index) {
    const opencl::Device device(api, ids[index]);
    try {
      if (const std::string shortcoming = device.shortcoming(); !shortcoming.empty()) {
        throw Error(device.text(CL_DEVICE_NAME) + " " + shortcoming);
      }
      survey.devices.push_back(device.describe(index));
    } catch (const Error& error) {
      survey.notes.push_back(fmt::format("device {} is left out: {}", index, error.what()));
    }
  }
  return survey;
}

}  // namespace kerntune
