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
  int64_t l1_bytes = 32 << 10;  // Data cache of one core.
  int64_t l2_bytes = 512 << 10;
  bool operator==(const DeviceLimits&) const = default;
};

// Everything that a measured time depends on. A result from another target is never a hit.
struct Target {
  DeviceKind kind = DeviceKind::cpu;
  std::string model;  // "AMD EPYC 9654"
  std::string isa;    // For a CPU, one of cpu_isas().
  int threads = 1;
  CacheMode cache = CacheMode::warm;
  std::string compiler;            // Name and version: "gcc 12.2.0".
  std::vector<std::string> flags;  // Code generation flags, without those for output or linking.
  std::string driver;              // Empty for a CPU.
  DeviceLimits limits;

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

}  // namespace kerntune
