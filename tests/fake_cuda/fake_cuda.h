// A test double of the CUDA driver and of NVRTC, written from their documentation. Link the CMake
// target kerntune_fake_cuda. Its times say nothing about a GPU.
//
// Compiling. The text is built as host C++, and the "cubin" is a shared object. device/builtins.h
// lists what a kernel may call. Kernels are `extern "C"` or have name expressions, and shared
// memory is the one array `extern __shared__ unsigned char kt_shared[]`. See kSpillPragma for
// spills.
//
// Running. There is one stream, the legacy default. Work starts only when the host waits for it or
// asks after it, so a missing synchronisation shows. Each thread runs alone as far as its next
// barrier, in a shuffled order, so a missing barrier gives wrong results. Shared memory starts as
// NaNs in each block, and so does the destination of an asynchronous copy until a wait covers it. A
// kernel that never ends blocks whoever waits for it.
//
// Faults. Each is explained on standard error, reported by the next wait, and then by every call
// that needs a context, for the rest of the process:
//   CUDA_ERROR_ILLEGAL_ADDRESS      an access outside an allocation or the launch's shared memory
//   CUDA_ERROR_MISALIGNED_ADDRESS   an access that is not aligned to its type
//   CUDA_ERROR_ILLEGAL_INSTRUCTION  a barrier or warp instruction that some threads do not reach
//                                   (or an integer division by zero)
//   CUDA_ERROR_LAUNCH_FAILED        __trap()
// A read that misses by less than a page may give NaNs instead. The host can read device memory,
// and a kernel the host's, which a real GPU would not allow.
//
// A launch is refused at once, and harms nothing, if it has more threads than 1024 or than its
// __launch_bounds__, or over 48 KB of shared memory without the function attribute.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tests/support/worker_environment.h"

namespace kerntune::testing {

// Makes the log of `--ptxas-options=-v` report spills for the next kernel in the text.
inline constexpr std::string_view kSpillPragma = "\n#pragma fake_cuda_spill\n";

struct FakeCudaOptions {
  int devices = 1;      // Each is named "Test double sm_90", or as its capability has it.
  int capability = 90;  // Also sets the limit on shared memory.
  int64_t memory_bytes = int64_t{1} << 30;       // Of each device, counted for each process.
  std::optional<std::string> visible_devices{};  // CUDA_VISIBLE_DEVICES, which is otherwise unset.
  int init_error = 0;                            // What cuInit returns, if not 0.
  bool exclusive = false;  // Exclusive-process mode: a device has one context at a time.
};

// Until the end of the scope, this process and its children find the double through
// KERNTUNE_CUDA_DRIVER and KERNTUNE_NVRTC. Like the real driver, it reads the environment once, in
// cuInit. Each object has its own copy of the library, so no state passes from test to test.
class FakeCuda {
 public:
  using Options = FakeCudaOptions;

  explicit FakeCuda(const Options& options = {})
      : settings_("CUDA_TEST_DOUBLE",
                  std::to_string(options.devices) + " " + std::to_string(options.capability) + " " +
                      std::to_string(options.memory_bytes) + " " +
                      std::to_string(options.init_error) + (options.exclusive ? " 1 \"" : " 0 \"") +
                      folder_.path().string() + '"'),
        visible_("CUDA_VISIBLE_DEVICES", options.visible_devices.value_or("")) {
    if (!options.visible_devices) unsetenv("CUDA_VISIBLE_DEVICES");
    std::filesystem::copy_file(KERNTUNE_FAKE_DRIVER, driver_path());
  }

  std::string driver_path() const { return folder_.file("libcuda.so.1"); }
  // How often a process started the driver while no other had it open.
  size_t wakes() const { return read_text(folder_.file("wakes")).size(); }
  static std::string nvrtc_path() { return KERNTUNE_FAKE_NVRTC; }

 private:
  TempDir folder_;
  ScopedVariable driver_{"KERNTUNE_CUDA_DRIVER", driver_path()};
  ScopedVariable nvrtc_{"KERNTUNE_NVRTC", nvrtc_path()};
  // Confined source must be able to read device/builtins.h.
  ScopedVariable readable_{"KERNTUNE_SOURCE_PATHS", KERNTUNE_FAKE_FOLDER};
  ScopedVariable settings_;
  ScopedVariable visible_;
};

}  // namespace kerntune::testing
