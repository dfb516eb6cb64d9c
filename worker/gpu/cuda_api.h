// The parts of the CUDA driver API and of NVRTC that kerntune calls. They are declared here and
// looked up at run time, so that neither building nor starting needs CUDA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "worker/gpu/dynamic_library.h"

namespace kerntune::cuda {

// CUresult. Other values occur too.
enum class Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  device_unavailable = 46,
  no_device = 100,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  launch_timeout = 702,
  assertion = 710,
  hardware_stack_error = 714,
  illegal_instruction = 715,
  misaligned_address = 716,
  invalid_address_space = 717,
  invalid_pc = 718,
  launch_failed = 719,
};

// CUdevice_attribute.
enum class Attribute : int {
  max_threads_per_block = 1,
  max_grid_dim_x = 5,
  max_shared_memory_per_block = 8,
  warp_size = 10,
  max_registers_per_block = 12,
  multiprocessor_count = 16,
  l2_cache_size = 38,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  max_shared_memory_per_block_optin = 97,
};

// CUfunction_attribute.
enum class FunctionAttribute : int { max_dynamic_shared_size_bytes = 8 };

using Device = int;
using Address = unsigned long long;
using Uuid = std::array<unsigned char, 16>;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;  // Always null: all work goes to the legacy default stream.
using Event = struct OpaqueEvent*;

// A name without a suffix is a function's first version, whatever cuda.h makes of it. These are the
// current ones, except that the second cuEventElapsedTime is too new for most drivers.
struct DriverApi {
  DynamicLibrary library;

  template <typename... Parameters>
  using Call = Symbol<Result(Parameters...)>;

  Call<Result, const char**> get_error_name{library, "cuGetErrorName"};
  Call<unsigned> init{library, "cuInit"};
  Call<int*> driver_get_version{library, "cuDriverGetVersion"};

  Call<int*> device_get_count{library, "cuDeviceGetCount"};
  Call<Device*, int> device_get{library, "cuDeviceGet"};
  Call<char*, int, Device> device_get_name{library, "cuDeviceGetName"};
  Call<Uuid*, Device> device_get_uuid{library, "cuDeviceGetUuid_v2"};
  Call<int*, Attribute, Device> device_get_attribute{library, "cuDeviceGetAttribute"};
  Call<Context*, Device> primary_context_retain{library, "cuDevicePrimaryCtxRetain"};
  Call<Context> context_set_current{library, "cuCtxSetCurrent"};

  Call<Address*, size_t> mem_alloc{library, "cuMemAlloc_v2"};
  Call<Address> mem_free{library, "cuMemFree_v2"};
  Call<Address, const void*, size_t> memcpy_to_device{library, "cuMemcpyHtoD_v2"};
  Call<void*, Address, size_t> memcpy_to_host{library, "cuMemcpyDtoH_v2"};
  Call<Address, Address, size_t> memcpy_on_device{library, "cuMemcpyDtoD_v2"};
  Call<Address, unsigned char, size_t> memset{library, "cuMemsetD8_v2"};

  Call<Module*, const void*> module_load_data{library, "cuModuleLoadData"};
  Call<Module> module_unload{library, "cuModuleUnload"};
  Call<Function*, Module, const char*> module_get_function{library, "cuModuleGetFunction"};
  Call<Address*, size_t*, Module, const char*> module_get_global{library, "cuModuleGetGlobal_v2"};
  Call<Function, FunctionAttribute, int> function_set_attribute{library, "cuFuncSetAttribute"};
  // Takes the grid's and the block's three sizes, the shared bytes, and at the end `extra`.
  Call<Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
       void**, void**>
      launch_kernel{library, "cuLaunchKernel"};
  Call<Stream> stream_synchronize{library, "cuStreamSynchronize"};

  Call<Event*, unsigned> event_create{library, "cuEventCreate"};
  Call<Event, Stream> event_record{library, "cuEventRecord"};
  Call<Event> event_query{library, "cuEventQuery"};
  Call<float*, Event, Event> event_elapsed_time{library, "cuEventElapsedTime"};
};

// nvrtcResult. Other values occur too.
enum class NvrtcResult : int {
  success = 0,
  invalid_option = 5,
  compilation = 6,
  internal_error = 11
};

using NvrtcProgram = struct OpaqueProgram*;

// Programs are compiled with a target's flags, "--ptxas-options=-v", whose report of registers and
// spills is read from the log, and from version 12.9 on "--no-cache".
struct NvrtcApi {
  DynamicLibrary library;

  template <typename... Parameters>
  using Call = Symbol<NvrtcResult(Parameters...)>;
  using Strings = const char* const*;

  Symbol<const char*(NvrtcResult)> get_error_string{library, "nvrtcGetErrorString"};
  Call<int*, int*> version{library, "nvrtcVersion"};
  Call<int*> get_arch_count{library, "nvrtcGetNumSupportedArchs"};
  Call<int*> get_archs{library, "nvrtcGetSupportedArchs"};
  Call<NvrtcProgram*, const char*, const char*, int, Strings, Strings> create_program{
      library, "nvrtcCreateProgram"};
  Call<NvrtcProgram*> destroy_program{library, "nvrtcDestroyProgram"};
  Call<NvrtcProgram, const char*> add_name_expression{library, "nvrtcAddNameExpression"};
  Call<NvrtcProgram, const char*, const char**> get_lowered_name{library, "nvrtcGetLoweredName"};
  Call<NvrtcProgram, int, Strings> compile_program{library, "nvrtcCompileProgram"};
  Call<NvrtcProgram, size_t*> get_log_size{library, "nvrtcGetProgramLogSize"};
  Call<NvrtcProgram, char*> get_log{library, "nvrtcGetProgramLog"};
  Call<NvrtcProgram, size_t*> get_ptx_size{library, "nvrtcGetPTXSize"};
  Call<NvrtcProgram, char*> get_ptx{library, "nvrtcGetPTX"};
  Call<NvrtcProgram, size_t*> get_cubin_size{library, "nvrtcGetCUBINSize"};
  Call<NvrtcProgram, char*> get_cubin{library, "nvrtcGetCUBIN"};
};

}  // namespace kerntune::cuda
