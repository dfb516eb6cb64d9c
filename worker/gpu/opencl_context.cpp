#include "worker/gpu/opencl_context.h"

#include <fmt/format.h>

#include <array>

namespace kerntune {
namespace opencl {
namespace {

constexpr const char* kProbe = "__kernel void probe(__global float *x) { x[0] = exp(x[1]); }";

cl_device_id device_at(const Api& api, int index) {
  const std::vector<cl_device_id> devices = all_devices(api);
  if (index >= std::ssize(devices)) throw Error(fmt::format("opencl:{} is no longer there", index));
  return devices[index];
}

Owned<cl_context> context_on(const Api& api, cl_device_id device) {
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM,
      value_of<cl_context_properties>(api.clGetDeviceInfo, device, CL_DEVICE_PLATFORM), 0};
  return create(api.clCreateContext, api.clReleaseContext, properties.data(), 1, &device, nullptr,
                nullptr);
}

}  // namespace

Context::Context(const DeviceChoice& choice)
    : api_(load_api()),
      device_(device_at(api_, choice.index)),
      context_(context_on(api_, device_)),
      options_(fmt::to_string(fmt::join(choice.flags, " "))) {}

Owned<cl_program> Context::from_source(const char* source) const {
  return create(api_.clCreateProgramWithSource, api_.clReleaseProgram, get(), 1, &source, nullptr);
}

std::optional<std::string> Context::try_build(cl_program program,
                                              const std::string& options) const {
  const cl_int code =
      api_.clBuildProgram.address(program, 1, &device_, options.c_str(), nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE) {
    return text_of(api_.clGetProgramBuildInfo, program, device_, CL_PROGRAM_BUILD_LOG);
  }
  if (code == CL_INVALID_BUILD_OPTIONS) return "the compiler refuses the options " + options;
  check(api_.clBuildProgram.name, code);
  return std::nullopt;
}

void Context::check_function(cl_program program, const OwnCode& own) const {
  cl_int code = CL_SUCCESS;
  const Owned<cl_kernel> kernel(api_.clCreateKernel.address(program, own.function.c_str(), &code),
                                api_.clReleaseKernel.address);
  if (code == CL_INVALID_KERNEL_NAME) {
    throw GpuError(GpuError::Cause::source, "the source has no kernel named " + own.function);
  }
  check(api_.clCreateKernel.name, code);
  const auto count = value_of<cl_uint>(api_.clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
  if (count == own.parameter_bytes.size()) return;
  throw GpuError(GpuError::Cause::source,
                 fmt::format("{} takes {} arguments, but is given {}", own.function, count,
                             own.parameter_bytes.size()));
}

Owned<cl_program> Context::build(const std::string& source, const OwnCode& own) const {
  Owned<cl_program> program = from_source(source.c_str());
  const std::optional<std::string> log =
      try_build(program.get(), own.empty() ? options_ : fmt::to_string(fmt::join(own.flags, " ")));
  if (!log && !own.empty()) check_function(program.get(), own);
  if (!log) return program;
  if (const auto probe_log = try_build(from_source(kProbe).get(), options_)) {
    throw GpuError(GpuError::Cause::machine,
                   "the OpenCL compiler cannot build a trivial kernel: " + *probe_log);
  }
  throw GpuError(GpuError::Cause::source, *log);
}

std::string Context::binary_of(cl_program program) const {
  std::string binary(value_of<size_t>(api_.clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), 0);
  if (binary.empty()) throw GpuError(GpuError::Cause::machine, "the driver gives no binaries");
  char* bytes = binary.data();
  call(api_.clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr);
  return binary;
}

Owned<cl_program> Context::load(const std::string& binary) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program = create(api_.clCreateProgramWithBinary, api_.clReleaseProgram, get(),
                                     1, &device_, &size, &bytes, nullptr);
  if (const auto log = try_build(program.get(), options_))
    throw GpuError(GpuError::Cause::source, *log);
  return program;
}

}  // namespace opencl

GpuCompiler opencl_compiler(const DeviceChoice& choice) {
  return [context = std::make_shared<opencl::Context>(choice), on_host = choice.on_host()](
             const std::string& source, const OwnCode& own) {
    try {
      const auto program = context->build(source, own);
      // For a binary, PoCL would generate code for any size of work-group, which is never run.
      return GpuBinary{.code = on_host ? source : context->binary_of(program.get()),
                       .function = own.function};
    } catch (const GpuError& error) {
      if (error.cause() != GpuError::Cause::source) throw;
      return GpuBinary{.log = error.what()};
    }
  };
}

}  // namespace kerntune
