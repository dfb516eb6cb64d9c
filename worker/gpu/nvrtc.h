// Compiles CUDA source for any architecture. It needs NVRTC, but no GPU and no driver.
#pragma once

#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "worker/gpu/cuda_api.h"
#include "worker/gpu/gpu.h"

namespace kerntune {

struct CudaBinary {
  std::string cubin;  // Empty if the source did not compile.
  std::string ptx;
  std::string log;
  int64_t spill_bytes = 0;  // Of registers stored to memory, in all functions.
  std::string function{};   // The mangled name of OwnCode::function.

  bool ok() const { return !cubin.empty(); }
};

// Thread-safe.
class Nvrtc {
 public:
  // Loads KERNTUNE_NVRTC, else the newest library in the usual places whose major version is at
  // most `newest_major`. Throws Error, naming the fix, if there is none.
  explicit Nvrtc(int newest_major = INT_MAX);

  int major_version() const { return major_; }
  // As Target::compiler holds it: "nvrtc 13.0".
  std::string name() const;
  std::string path() const;
  // Whether it knows a compute capability, such as 90.
  bool supports(int capability) const;

  // `flags` are a CUDA target's. Throws Error for a failure that is not the source's fault.
  CudaBinary compile(const std::string& source, const std::vector<std::string>& flags,
                     const OwnCode& own = {}) const;

 private:
  template <typename Call, typename... Arguments>
  void call(const Call& function, Arguments... arguments) const;

  cuda::NvrtcApi api_;
  int major_ = 0;
  int minor_ = 0;
};

}  // namespace kerntune
