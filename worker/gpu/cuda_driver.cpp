#include "worker/gpu/cuda_driver.h"

#include <fmt/format.h>

#include <cstdlib>

namespace kerntune {
namespace cuda {
namespace {

DynamicLibrary load_driver() {
  try {
    return DynamicLibrary(variable_or("KERNTUNE_CUDA_DRIVER", "libcuda.so.1"));
  } catch (const Error& error) {
    throw Error(fmt::format("no driver ({})", error.what()));
  }
}

// Whatever is not listed, such as an ECC error, says nothing against the code that was running.
GpuError::Cause cause_of(Result result) {
  using Cause = GpuError::Cause;
  switch (result) {
    case Result::out_of_memory: return Cause::out_of_memory;
    case Result::not_found: return Cause::source;
    case Result::illegal_address: return Cause::address;
    case Result::launch_timeout: return Cause::timeout;
    case Result::invalid_value:
    case Result::launch_out_of_resources:
    case Result::assertion:
    case Result::hardware_stack_error:
    case Result::illegal_instruction:
    case Result::misaligned_address:
    case Result::invalid_address_space:
    case Result::invalid_pc:
    case Result::launch_failed: return Cause::launch;
    default: return Cause::machine;
  }
}

GpuDescription describe_device(const Driver& driver, Device device) {
  const auto attribute = [&](Attribute which) {
    int value = 0;
    driver.call(driver.device_get_attribute, &value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  driver.call(driver.device_get_name, name.data(), static_cast<int>(name.size()) - 1, device);
  const int version = driver.version();
  return {
      .identity = driver.identity(device),
      .model = name.data(),
      .driver = fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10),
      .capability = 10 * attribute(Attribute::compute_capability_major) +
                    attribute(Attribute::compute_capability_minor),
      .limits = {.l2_bytes = attribute(Attribute::l2_cache_size),
                 .compute_units = attribute(Attribute::multiprocessor_count),
                 .warp_threads = attribute(Attribute::warp_size),
                 .block_threads = attribute(Attribute::max_threads_per_block),
                 .block_registers = attribute(Attribute::max_registers_per_block),
                 .shared_bytes = std::max(attribute(Attribute::max_shared_memory_per_block),
                                          attribute(Attribute::max_shared_memory_per_block_optin)),
                 .grid_blocks = attribute(Attribute::max_grid_dim_x)}};
}

std::string why_no_device() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return "no device is found by the driver";
  return fmt::format("no device is visible (CUDA_VISIBLE_DEVICES is '{}')", visible);
}

}  // namespace

Driver::Driver() : DriverApi{load_driver()} {}

void Driver::check(const char* function, Result result) const {
  if (result == Result::success) return;
  const char* name = nullptr;
  const bool named = get_error_name.address(result, &name) == Result::success && name != nullptr;
  throw GpuError(cause_of(result),
                 named ? fmt::format("{} gave {}", function, name)
                       : fmt::format("{} gave error {}", function, static_cast<int>(result)));
}

int Driver::version() const {
  int number = 0;
  call(driver_get_version, &number);
  return number;
}

Nvrtc Driver::matching_nvrtc() const {
  const int major = version() / 1000;
  Nvrtc nvrtc(major);
  if (nvrtc.major_version() <= major) return nvrtc;
  throw Error(
      fmt::format("the driver is for CUDA {0} and cannot load the code of {1}. Update the driver, "
                  "or name an NVRTC {0} in KERNTUNE_NVRTC.",
                  major, nvrtc.name()));
}

std::vector<Device> Driver::devices() const {
  int count = 0;
  call(device_get_count, &count);
  std::vector<Device> all(count);
  for (int i = 0; i < count; ++i) call(device_get, &all[i], i);
  return all;
}

std::string Driver::identity(Device device) const {
  Uuid uuid{};
  call(device_get_uuid, &uuid, device);
  return identity_of(uuid);
}

}  // namespace cuda

GpuSurvey survey_cuda() {
  const cuda::Driver driver;
  const cuda::Result started = driver.init.address(0);
  if (started == cuda::Result::no_device) throw Error(cuda::why_no_device());
  driver.check(driver.init.name, started);
  const std::vector<cuda::Device> devices = driver.devices();
  if (devices.empty()) throw Error(cuda::why_no_device());

  const Nvrtc nvrtc = driver.matching_nvrtc();
  GpuSurvey survey;
  for (int index = 0; index < std::ssize(devices); ++index) {
    GpuDescription device = cuda::describe_device(driver, devices[index]);
    device.index = index;
    device.compiler = nvrtc.name();
    device.compiler_path = nvrtc.path();
    if (nvrtc.supports(device.capability)) {
      survey.devices.push_back(std::move(device));
    } else {
      survey.notes.push_back(fmt::format(
          "{} cannot compile for device {} ({}, sm_{}). Name another in KERNTUNE_NVRTC.",
          nvrtc.name(), index, device.model, device.capability));
    }
  }
  return survey;
}

GpuCompiler cuda_compiler(const DeviceChoice& choice) {
  return [nvrtc = cuda::Driver().matching_nvrtc(), flags = choice.flags](const std::string& source,
                                                                         const OwnCode& own) {
    CudaBinary binary = nvrtc.compile(source, flags, own);
    return GpuBinary{std::move(binary.cubin), std::move(binary.log), binary.spill_bytes,
                     std::move(binary.function)};
  };
}

}  // namespace kerntune
