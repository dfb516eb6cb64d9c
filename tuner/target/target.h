#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kerntune {

enum class DeviceKind : uint8_t { cpu, cuda, opencl };
// Whether caches are flushed before each timed run.
enum class CacheMode : uint8_t { warm, cold };

std::string_view name_of(DeviceKind kind);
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
  bool tf32 = false;  // Whether tensor cores may round the factors of f32 products to TF32.

  bool is_gpu() const { return kind != DeviceKind::cpu; }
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
