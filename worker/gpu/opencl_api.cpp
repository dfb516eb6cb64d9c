#include "worker/gpu/opencl_api.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kerntune::opencl {
namespace {

using Cause = GpuError::Cause;

struct KnownError {
  cl_int code;
  const char* name;
  Cause cause;
};

#define KNOWN(code, cause) \
  KnownError { code, #code, Cause::cause }
constexpr std::array kKnownErrors{
    KNOWN(CL_DEVICE_NOT_FOUND, machine),
    KNOWN(CL_DEVICE_NOT_AVAILABLE, machine),
    KNOWN(CL_COMPILER_NOT_AVAILABLE, machine),
    KNOWN(CL_PROFILING_INFO_NOT_AVAILABLE, machine),
    KNOWN(CL_INVALID_DEVICE, machine),
    KNOWN(CL_INVALID_BINARY, machine),
    KNOWN(CL_INVALID_BUILD_OPTIONS, machine),
    KNOWN(CL_MEM_OBJECT_ALLOCATION_FAILURE, out_of_memory),
    KNOWN(CL_OUT_OF_HOST_MEMORY, out_of_memory),
    KNOWN(CL_INVALID_BUFFER_SIZE, out_of_memory),
    KNOWN(CL_BUILD_PROGRAM_FAILURE, source),
    KNOWN(CL_INVALID_KERNEL_NAME, source),
    KNOWN(CL_OUT_OF_RESOURCES, launch),
    KNOWN(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, launch),
    KNOWN(CL_INVALID_VALUE, launch),
    KNOWN(CL_INVALID_COMMAND_QUEUE, launch),
    KNOWN(CL_INVALID_ARG_INDEX, launch),
    KNOWN(CL_INVALID_ARG_SIZE, launch),
    KNOWN(CL_INVALID_ARG_VALUE, launch),
    KNOWN(CL_INVALID_MEM_OBJECT, launch),
    KNOWN(CL_INVALID_KERNEL_ARGS, launch),
    KNOWN(CL_INVALID_WORK_GROUP_SIZE, launch),
    KNOWN(CL_INVALID_WORK_ITEM_SIZE, launch),
    KNOWN(CL_INVALID_GLOBAL_WORK_SIZE, launch),
};
#undef KNOWN

}  // namespace

void check(const char* function, cl_int code) {
  if (code == CL_SUCCESS) return;
  const auto* known = std::ranges::find(kKnownErrors, code, &KnownError::code);
  // The standard has no code for a kernel's fault, so vendors reuse others or make up their own.
  if (known == kKnownErrors.end()) {
    throw GpuError(Cause::launch, fmt::format("{} gave error {}", function, code));
  }
  throw GpuError(known->cause, fmt::format("{} gave {}", function, known->name));
}

Api load_api() {
  try {
    return {DynamicLibrary(variable_or("KERNTUNE_OPENCL", "libOpenCL.so.1"))};
  } catch (const Error& error) {
    throw Error(fmt::format("no OpenCL library ({})", error.what()));
  }
}

}  // namespace kerntune::opencl
