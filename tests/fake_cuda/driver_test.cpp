// The rules of the driver and of NVRTC.
#include <future>

#include "tests/fake_cuda/rig.h"

namespace kerntune::testing {
namespace {

const std::string kKernels = R"(
KERNEL __launch_bounds__(64) fill(int *to, char value, double scale) {
  to[blockIdx.x * blockDim.x + threadIdx.x] = value * scale + gridDim.x;
}
KERNEL spin(volatile int *flag) { while (*flag == 0) {} }
KERNEL trap() { __trap(); }
)";

CUevent record_event() {
  CUevent event = nullptr;
  REQUIRE(DRIVER(cuEventCreate)(&event, 0) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuEventRecord)(event, nullptr) == CUDA_SUCCESS);
  return event;
}

TEST_CASE("calls need cuInit, and then a context on their own thread") {
  const FakeCuda cuda;
  const auto allocate = [] {
    CUdeviceptr address = 0;
    return DRIVER(cuMemAlloc_v2)(&address, 16);
  };
  CHECK(allocate() == CUDA_ERROR_NOT_INITIALIZED);
  REQUIRE(DRIVER(cuInit)(0) == CUDA_SUCCESS);
  CUcontext context = nullptr;
  CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 1) == CUDA_ERROR_INVALID_DEVICE);
  REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
  CHECK(allocate() == CUDA_ERROR_INVALID_CONTEXT);
  REQUIRE(DRIVER(cuCtxSetCurrent)(context) == CUDA_SUCCESS);
  CHECK(allocate() == CUDA_SUCCESS);
  CHECK(std::async(std::launch::async, allocate).get() == CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE("CUDA_VISIBLE_DEVICES picks and orders devices, up to its first invalid entry") {
  const auto visible = [](const char* list) {
    const FakeCuda cuda({.devices = 3, .visible_devices = list});
    int count = 0;
    if (DRIVER(cuInit)(0) != CUDA_ERROR_NO_DEVICE) DRIVER(cuDeviceGetCount)(&count);
    std::vector<int> physical;
    for (CUuuid uuid{}; std::ssize(physical) < count; physical.push_back(uuid.bytes[0])) {
      DRIVER(cuDeviceGetUuid_v2)(&uuid, static_cast<int>(physical.size()));
    }
    return physical;
  };
  CHECK(visible("2,0") == std::vector{2, 0});
  CHECK(visible("1,7,0") == std::vector{1});
  CHECK(visible("GPU-02546573") == std::vector{2});
  CHECK(visible("").empty());
}

TEST_CASE("memory runs out, and copies stay within an allocation") {
  const Rig rig({.memory_bytes = 1000});
  const CUdeviceptr first = upload(std::vector<char>(600));
  CUdeviceptr second = 0;
  CHECK(DRIVER(cuMemAlloc_v2)(&second, 600) == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(DRIVER(cuMemsetD8_v2)(first + 1, 7, 600) == CUDA_ERROR_INVALID_VALUE);
  CHECK(DRIVER(cuMemsetD8_v2)(first + 599, 7, 1) == CUDA_SUCCESS);
  CHECK(DRIVER(cuMemcpyDtoD_v2)(first, first + 598, 2) == CUDA_SUCCESS);
  CHECK(download<char>(first, 3) == std::vector<char>{0, 7, 0});
  CHECK(DRIVER(cuMemFree_v2)(first) == CUDA_SUCCESS);
  CHECK(DRIVER(cuMemFree_v2)(first) == CUDA_ERROR_INVALID_VALUE);
  CHECK(DRIVER(cuMemAlloc_v2)(&second, 600) == CUDA_SUCCESS);
}

TEST_CASE("the compiler reports errors, bad options and spills") {
  const FakeCuda cuda;
  const Compiled wrong = compile("KERNEL k() { nonsense(); }");
  CHECK(wrong.result == 6);
  CHECK_THAT(wrong.log, has_text("test.cu:3") && has_text("nonsense"));
  CHECK(compile("KERNEL k() { __shared__ int tile[4]; }").result == 6);
  CHECK(compile("", {"-O3"}).result == 5);
  CHECK(compile("", {"-arch=sm_70"}).result == 5);
  const Compiled spilled = compile("KERNEL a() {}" + std::string(kSpillPragma) + "KERNEL b() {}",
                                   {"-arch=sm_90", "--ptxas-options=-v"});
  CHECK_THAT(spilled.log,
             has_text("for a\nptxas         .     0 bytes stack frame, 0 bytes spill"));
  CHECK_THAT(spilled.log, has_text("for b\nptxas         .     128 bytes stack frame, 128 bytes"));
}

TEST_CASE("a module must suit the device, and its kernels go by their linker names") {
  const Rig rig({.capability = 89});
  CUmodule module = nullptr;
  CHECK(DRIVER(cuModuleLoadData)(&module, "junk") == CUDA_ERROR_INVALID_IMAGE);
  CHECK(DRIVER(cuModuleLoadData)(&module, compile("").cubin.data()) ==
        CUDA_ERROR_NO_BINARY_FOR_GPU);
  const Compiled older = compile("namespace n { KERNEL NAME() {} }\n__global__ void mangled() {}",
                                 {"-arch=sm_80", "-DNAME=renamed"});
  REQUIRE(DRIVER(cuModuleLoadData)(&module, older.cubin.data()) == CUDA_SUCCESS);
  CUfunction function = nullptr;
  CHECK(DRIVER(cuModuleGetFunction)(&function, module, "renamed") == CUDA_SUCCESS);
  CHECK(DRIVER(cuModuleGetFunction)(&function, module, "mangled") == CUDA_ERROR_NOT_FOUND);
  CHECK(DRIVER(cuModuleUnload)(module) == CUDA_SUCCESS);
  CHECK(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) ==
        CUDA_ERROR_INVALID_HANDLE);
}

TEST_CASE("a launch beyond the limits is refused and harms nothing") {
  const Rig rig(kKernels);
  const CUdeviceptr out = upload(std::vector<int>(128));
  const auto fill = [&](Shape shape) { return rig.launch("fill", shape, out, char{3}, 2.0); };
  const auto allow = [&](int bytes) {
    return DRIVER(cuFuncSetAttribute)(rig.function("fill"),
                                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  CHECK(fill({0, 64}) == CUDA_ERROR_INVALID_VALUE);
  CHECK(fill({1, 65}) == CUDA_ERROR_INVALID_VALUE);
  CHECK(rig.launch("trap", {1, 1025}) == CUDA_ERROR_INVALID_VALUE);
  CHECK(fill({2, 64, 49 << 10}) == CUDA_ERROR_INVALID_VALUE);
  CHECK(allow(228 << 10) == CUDA_ERROR_INVALID_VALUE);
  CHECK(allow(227 << 10) == CUDA_SUCCESS);
  CHECK(fill({2, 64, 227 << 10}) == CUDA_SUCCESS);
  CHECK(download<int>(out, 128) == std::vector(128, 8));
}

TEST_CASE("a fault is reported late, and then always") {
  const Rig rig(kKernels);
  CHECK(rig.launch("trap", {}) == CUDA_SUCCESS);
  CUevent event = record_event();
  CHECK(DRIVER(cuStreamSynchronize)(nullptr) == CUDA_ERROR_LAUNCH_FAILED);
  CUdeviceptr address = 0;
  CUcontext context = nullptr;
  CHECK(DRIVER(cuEventQuery)(event) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK(DRIVER(cuMemAlloc_v2)(&address, 16) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_ERROR_LAUNCH_FAILED);
}

TEST_CASE("an event is not ready while a kernel before it runs") {
  const Rig rig(kKernels);
  volatile int flag = 0;  // The double's kernels can see host memory, which lets this one end.
  CUevent start = record_event();
  REQUIRE(rig.launch("spin", {}, &flag) == CUDA_SUCCESS);
  CUevent end = record_event();
  while (DRIVER(cuEventQuery)(start) == CUDA_ERROR_NOT_READY) {
  }
  float milliseconds = 0;
  CHECK(DRIVER(cuEventQuery)(end) == CUDA_ERROR_NOT_READY);
  CHECK(DRIVER(cuEventElapsedTime)(&milliseconds, start, end) == CUDA_ERROR_NOT_READY);
  flag = 1;
  CHECK(DRIVER(cuStreamSynchronize)(nullptr) == CUDA_SUCCESS);
  CHECK(DRIVER(cuEventElapsedTime)(&milliseconds, start, end) == CUDA_SUCCESS);
  CHECK(milliseconds > 0);
}

}  // namespace
}  // namespace kerntune::testing
