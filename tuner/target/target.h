// A Target describes a device and its compiler: all that a measured time depends on, and the limits
// that shape a schedule. This folder holds what is known of devices as tables, of their kinds, of
// built-in models and of tensor cores. Finding the real ones is the worker's job.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kerntune {

enum class DeviceKind : uint8_t { cpu, cuda, opencl };

// What is true of every device of a kind. Each kind also has a Dialect, and a GPU's a GpuDriver.
struct KindTraits {
  DeviceKind kind;
  std::string_view name;
  bool is_gpu = true;
  bool has_isas = true;            // Whether its devices differ in their instruction sets.
  bool has_warp_shuffles = false;  // Whether a warp's threads can read each other's registers.
  bool has_tf32 = false;
  // The worst documented error of a function in the language, and of f32 `/` and sqrt.
  double function_ulps;
  double division_ulps = 0;
  std::string_view exact_division_flag{};  // A worker adds it where the device supports it.
  bool flushes_subnormals = false;
};

// In the order of DeviceKind.
inline constexpr std::array<KindTraits, 3> kDeviceKinds{{
    {.kind = DeviceKind::cpu, .name = "cpu", .is_gpu = false, .function_ulps = 4},
    {.kind = DeviceKind::cuda,
     .name = "cuda",
     .has_warp_shuffles = true,
     .has_tf32 = true,
     .function_ulps = 9},  // CUDA 11's powf.
    {.kind = DeviceKind::opencl,
     .name = "opencl",
     .has_isas = false,
     .function_ulps = 16,
     .division_ulps = 3,
     .exact_division_flag = "-cl-fp32-correctly-rounded-divide-sqrt",
     .flushes_subnormals = true},
}};

constexpr const KindTraits& traits_of(DeviceKind kind) {
  return kDeviceKinds[static_cast<size_t>(kind)];
}
constexpr std::string_view name_of(DeviceKind kind) { return traits_of(kind).name; }

// Whether caches are flushed before each timed run.
enum class CacheMode : uint8_t { warm, cold };
std::string_view name_of(CacheMode mode);

// What schedules are shaped by. It follows from the model and instruction set, so is not in the
// key.
struct DeviceLimits {
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;   // Data cache of one core.
  int64_t l2_bytes = 512 << 10;  // Of one CPU core, or of a whole GPU.

  // These are 0 for a CPU. OpenCL calls a block a work-group, and shared memory local.
  int compute_units = 0;
  int warp_threads = 0;  // Threads that run in step. For OpenCL, the preferred multiple.
  int block_threads = 0;
  int thread_registers = 0;  // Of 32 bits.
  int block_registers = 0;
  int64_t shared_bytes = 0;  // The most that one block may ask for.
  int64_t grid_blocks = 0;

  int features = 0;  // A CPU's extensions, as the bits of dot_unit.h.

  bool operator==(const DeviceLimits&) const = default;
};

// Everything that a measured time depends on. A result from another target is never a hit.
struct Target {
  DeviceKind kind = DeviceKind::cpu;
  std::string model;  // "AMD EPYC 9654"
  std::string isa;    // One of cpu_isas(), a CUDA architecture such as "sm_90", or "opencl".
  int threads = 1;    // Always 1 for a GPU.
  CacheMode cache = CacheMode::warm;
  std::string compiler;            // Name and version: "gcc 12.2.0".
  std::vector<std::string> flags;  // Code generation flags, without those for output or linking.
  std::string driver;              // Empty for a CPU.
  DeviceLimits limits;
  bool tf32 = false;      // Whether tensor cores may round the factors of f32 products to TF32.
  bool winograd = false;  // Whether a CPU may compute 3x3 convolutions by Winograd's algorithm.

  bool is_gpu() const { return traits_of(kind).is_gpu; }
  bool operator==(const Target&) const = default;
};

// The SHA-256, in hex, of all fields but `limits`. Databases hold these keys.
std::string target_key(const Target& target);
// One line for people: "cpu:AMD EPYC 9654, avx512, 2 threads, warm, gcc 12.2.0".
std::string describe(const Target& target);

// "avx512", "avx2", "sse2", "neon".
std::vector<std::string_view> cpu_isas();
// A CPU with that instruction set's vectors and flags, and typical caches. `model` and `compiler`
// are left for whoever knows the machine. Empty for an unknown name.
std::optional<Target> generic_cpu(std::string_view isa);

// The GPUs that have built-in descriptions: "sm_80", "sm_89", "sm_90", "opencl".
std::vector<std::string_view> gpu_isas();
// A typical GPU of that kind, with its compiler flags and a cold cache. Whoever knows the machine
// sets `model`, `compiler`, `driver` and the limits that it reports. Empty for an unknown name.
std::optional<Target> generic_gpu(std::string_view isa);
// The same for any compute capability, such as 86, with the limits of the closest built-in one.
Target generic_cuda(int capability);
// 90 for "sm_90", and 0 for a target that is not CUDA.
int compute_capability(const Target& target);

}  // namespace kerntune
