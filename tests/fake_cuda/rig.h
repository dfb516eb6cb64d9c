// Drives the double directly, for its own tests.
#pragma once

#include <dlfcn.h>

#include <map>
#include <vector>

#include "tests/catch.h"
#include "tests/fake_cuda/driver/api.h"
#include "tests/fake_cuda/fake_cuda.h"

// Looks a function up in the driver of the FakeCuda in scope.
#define DRIVER(name) kerntune::testing::load<decltype(name)>("KERNTUNE_CUDA_DRIVER", #name)

namespace kerntune::testing {

template <class Function>
Function* load(const char* variable, const char* name) {
  void* symbol = dlsym(dlopen(std::getenv(variable), RTLD_NOW), name);
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(symbol);
}

template <class... Arguments>
int nvrtc(const char* name, Arguments... arguments) {
  return load<int(Arguments...)>("KERNTUNE_NVRTC", name)(arguments...);
}

struct Compiled {
  int result = 0;
  std::string log;
  std::string cubin;
};

inline Compiled compile(const std::string& text,
                        std::vector<const char*> options = {"-arch=sm_90"}) {
  const std::string source =
      "#define KERNEL extern \"C\" __global__ void\n"
      "extern __shared__ __align__(16) unsigned char kt_shared[];\n" +
      text;
  void* program = nullptr;
  nvrtc("nvrtcCreateProgram", &program, source.c_str(), "test.cu", 0, nullptr, nullptr);
  Compiled compiled;
  compiled.result = nvrtc("nvrtcCompileProgram", program, int(options.size()), options.data());
  size_t size = 0;
  nvrtc("nvrtcGetProgramLogSize", program, &size);
  compiled.log.resize(size);
  nvrtc("nvrtcGetProgramLog", program, compiled.log.data());
  nvrtc("nvrtcGetCUBINSize", program, &size);
  compiled.cubin.resize(size);
  nvrtc("nvrtcGetCUBIN", program, compiled.cubin.data());
  nvrtc("nvrtcDestroyProgram", &program);
  return compiled;
}

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
};

// A current context with one module, whose text is compiled once for all the tests that use it.
class Rig {
 public:
  explicit Rig(const FakeCuda::Options& options = {}) : cuda_(options) {
    CUcontext context = nullptr;
    REQUIRE(DRIVER(cuInit)(0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuCtxSetCurrent)(context) == CUDA_SUCCESS);
  }

  explicit Rig(const std::string& text) : Rig() {
    static std::map<std::string, Compiled> cache;
    if (!cache.contains(text)) cache[text] = compile(text);
    INFO(cache[text].log);
    REQUIRE(DRIVER(cuModuleLoadData)(&module_, cache[text].cubin.c_str()) == CUDA_SUCCESS);
  }

  CUfunction function(const char* name) const {
    CUfunction result = nullptr;
    REQUIRE(DRIVER(cuModuleGetFunction)(&result, module_, name) == CUDA_SUCCESS);
    return result;
  }

  template <class... Arguments>
  CUresult launch(const char* name, Shape shape, Arguments... arguments) const {
    void* pointers[] = {&arguments..., nullptr};
    return DRIVER(cuLaunchKernel)(function(name), shape.blocks, 1, 1, shape.threads, 1, 1,
                                  shape.shared_bytes, nullptr, pointers, nullptr);
  }

  // Launches, and gives the result of waiting.
  template <class... Arguments>
  CUresult run(const char* name, Shape shape, Arguments... arguments) const {
    REQUIRE(launch(name, shape, arguments...) == CUDA_SUCCESS);
    return DRIVER(cuStreamSynchronize)(nullptr);
  }

 private:
  FakeCuda cuda_;
  CUmodule module_ = nullptr;
};

template <class T>
CUdeviceptr upload(const std::vector<T>& values) {
  CUdeviceptr address = 0;
  REQUIRE(DRIVER(cuMemAlloc_v2)(&address, values.size() * sizeof(T)) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuMemcpyHtoD_v2)(address, values.data(), values.size() * sizeof(T)) ==
          CUDA_SUCCESS);
  return address;
}

template <class T>
std::vector<T> download(CUdeviceptr address, size_t count) {
  std::vector<T> values(count);
  REQUIRE(DRIVER(cuMemcpyDtoH_v2)(values.data(), address, count * sizeof(T)) == CUDA_SUCCESS);
  return values;
}

}  // namespace kerntune::testing
