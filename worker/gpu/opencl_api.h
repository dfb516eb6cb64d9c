// The OpenCL functions that kerntune calls, looked up at run time so that it starts without them.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "worker/gpu/dynamic_library.h"
#include "worker/gpu/gpu.h"

namespace kerntune::opencl {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

// Throws GpuError unless the code is a success.
void check(const char* function, cl_int code);

// Calls a function that returns its error code.
template <typename Call, typename... Arguments>
void call(const Call& function, Arguments... arguments) {
  check(function.name, function.address(arguments...));
}

// Calls a function that returns a new object, and gives its error code through a last parameter.
template <typename Call, typename Release, typename... Arguments>
auto create(const Call& function, const Release& release, Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  const auto handle = function.address(arguments..., &code);
  check(function.name, code);
  return Owned<std::remove_const_t<decltype(handle)>>(handle, release.address);
}

// Calls a clGet...Info function. `keys` are its leading arguments.
template <typename T, typename Call, typename... Keys>
T value_of(const Call& function, Keys... keys) {
  T value{};
  call(function, keys..., sizeof value, &value, nullptr);
  return value;
}

template <typename Call, typename... Keys>
std::string text_of(const Call& function, Keys... keys) {
  size_t size = 0;
  call(function, keys..., 0, nullptr, &size);
  std::string text(size, '\0');
  if (size > 0) call(function, keys..., size, text.data(), nullptr);
  text.resize(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the name.
#define KERNTUNE_OPENCL_FUNCTION(name) \
  Symbol<decltype(::name)> name { library, #name }
// NOLINTEND(bugprone-macro-parentheses)

struct Api {
  DynamicLibrary library;

  KERNTUNE_OPENCL_FUNCTION(clGetPlatformIDs);
  KERNTUNE_OPENCL_FUNCTION(clGetPlatformInfo);
  KERNTUNE_OPENCL_FUNCTION(clGetDeviceIDs);
  KERNTUNE_OPENCL_FUNCTION(clGetDeviceInfo);
  KERNTUNE_OPENCL_FUNCTION(clCreateContext);
  KERNTUNE_OPENCL_FUNCTION(clReleaseContext);
  KERNTUNE_OPENCL_FUNCTION(clCreateCommandQueue);
  KERNTUNE_OPENCL_FUNCTION(clReleaseCommandQueue);
  KERNTUNE_OPENCL_FUNCTION(clFlush);
  KERNTUNE_OPENCL_FUNCTION(clFinish);

  KERNTUNE_OPENCL_FUNCTION(clCreateBuffer);
  KERNTUNE_OPENCL_FUNCTION(clCreateSubBuffer);
  KERNTUNE_OPENCL_FUNCTION(clReleaseMemObject);
  KERNTUNE_OPENCL_FUNCTION(clEnqueueWriteBuffer);
  KERNTUNE_OPENCL_FUNCTION(clEnqueueReadBuffer);
  KERNTUNE_OPENCL_FUNCTION(clEnqueueFillBuffer);
  KERNTUNE_OPENCL_FUNCTION(clEnqueueCopyBuffer);

  KERNTUNE_OPENCL_FUNCTION(clCreateProgramWithSource);
  KERNTUNE_OPENCL_FUNCTION(clCreateProgramWithBinary);
  KERNTUNE_OPENCL_FUNCTION(clBuildProgram);
  KERNTUNE_OPENCL_FUNCTION(clGetProgramBuildInfo);
  KERNTUNE_OPENCL_FUNCTION(clGetProgramInfo);
  KERNTUNE_OPENCL_FUNCTION(clReleaseProgram);
  KERNTUNE_OPENCL_FUNCTION(clCreateKernel);
  KERNTUNE_OPENCL_FUNCTION(clGetKernelInfo);
  KERNTUNE_OPENCL_FUNCTION(clSetKernelArg);
  KERNTUNE_OPENCL_FUNCTION(clReleaseKernel);
  KERNTUNE_OPENCL_FUNCTION(clEnqueueNDRangeKernel);

  KERNTUNE_OPENCL_FUNCTION(clWaitForEvents);
  KERNTUNE_OPENCL_FUNCTION(clGetEventInfo);
  KERNTUNE_OPENCL_FUNCTION(clGetEventProfilingInfo);
  KERNTUNE_OPENCL_FUNCTION(clReleaseEvent);
};

#undef KERNTUNE_OPENCL_FUNCTION

// Loads KERNTUNE_OPENCL, or else the ICD loader. Throws Error if there is none.
Api load_api();

// The devices of all platforms, in the order that "opencl:N" counts.
std::vector<cl_device_id> all_devices(const Api& api);

}  // namespace kerntune::opencl
