#include "tuner/target/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "tuner/base/figures.h"
#include "tuner/base/hash.h"
#include "tuner/base/lists.h"
#include "tuner/base/printable.h"

namespace kerntune {
namespace {

struct Isa {
  std::string_view name;
  std::string_view march;
  DeviceLimits limits;
};

constexpr std::array<Isa, 4> kIsas{{
    {"avx512", "-march=x86-64-v4", {64, 32, 32 << 10, 1 << 20}},
    {"avx2", "-march=x86-64-v3", {32, 16, 32 << 10, 512 << 10}},
    {"sse2", "-march=x86-64", {16, 16, 32 << 10, 256 << 10}},
    {"neon", "-march=armv8-a", {16, 32, 64 << 10, 1 << 20}},
}};

struct Gpu {
  DeviceKind kind;
  std::string_view isa;
  int capability;
  int compute_units;
  int warp_threads;
  int block_threads;
  int64_t shared_bytes;
  int64_t l2_bytes;
  std::string_view language_flag = "--std=c++17";
};

// A100, RTX 4090 and H100 SXM, then what nearly every OpenCL GPU offers.
constexpr std::array<Gpu, 4> kGpus{{
    {DeviceKind::cuda, "sm_80", 80, 108, 32, 1024, 163 << 10, 40 << 20},
    {DeviceKind::cuda, "sm_89", 89, 128, 32, 1024, 99 << 10, 72 << 20},
    {DeviceKind::cuda, "sm_90", 90, 132, 32, 1024, 227 << 10, 50 << 20},
    {DeviceKind::opencl, "opencl", 0, 32, 32, 256, 32 << 10, 4 << 20, "-cl-std=CL1.2"},
}};

Target gpu_target(const Gpu& gpu, int capability) {
  Target target{.kind = gpu.kind,
                .model = "generic",
                .isa = std::string(gpu.isa),
                .cache = CacheMode::cold,
                .flags = {std::string(gpu.language_flag)},
                .limits = {.l2_bytes = gpu.l2_bytes,
                           .compute_units = gpu.compute_units,
                           .warp_threads = gpu.warp_threads,
                           .block_threads = gpu.block_threads,
                           .thread_registers = 255,
                           .block_registers = 64 << 10,
                           .shared_bytes = gpu.shared_bytes,
                           .grid_blocks = INT32_MAX}};
  if (capability > 0) {
    target.isa = fmt::format("sm_{}", capability);
    target.flags.insert(target.flags.begin(), "--gpu-architecture=" + target.isa);
  }
  return target;
}

}  // namespace

std::string_view name_of(CacheMode mode) { return mode == CacheMode::warm ? "warm" : "cold"; }

std::string target_key(const Target& target) {
  return sha256_hex(fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}{}{}", name_of(target.kind),
                                target.model, target.isa, target.threads, name_of(target.cache),
                                target.compiler, fmt::join(target.flags, " "), target.driver,
                                target.tf32 ? "\ntf32" : "", target.winograd ? "\nwinograd" : ""));
}

std::string describe(const Target& target) {
  std::string text = fmt::format("{}:{}", name_of(target.kind), target.model);
  if (traits_of(target.kind).has_isas) text += ", " + target.isa;
  if (!target.is_gpu()) text += ", " + counted(target.threads, "thread");
  text += fmt::format(", {}{}{}", name_of(target.cache), target.tf32 ? ", tf32" : "",
                      target.winograd ? ", winograd" : "");
  return printable(target.compiler.empty() ? text : text + ", " + target.compiler);
}

std::vector<std::string_view> cpu_isas() { return mapped(kIsas, &Isa::name); }

std::optional<Target> generic_cpu(std::string_view isa) {
  for (const Isa& known : kIsas) {
    if (known.name != isa) continue;
    // The source is vectorised already, and the auto-vectoriser would only add compile time.
    return Target{
        .model = "generic",
        .isa = std::string(isa),
        .flags = {"-O2", std::string(known.march), "-ffp-contract=fast", "-fno-math-errno",
                  "-fno-trapping-math", "-fno-tree-vectorize", "-fopenmp"},
        .limits = known.limits};
  }
  return std::nullopt;
}

std::vector<std::string_view> gpu_isas() { return mapped(kGpus, &Gpu::isa); }

std::optional<Target> generic_gpu(std::string_view isa) {
  const auto* gpu = std::ranges::find(kGpus, isa, &Gpu::isa);
  if (gpu == kGpus.end()) return std::nullopt;
  return gpu_target(*gpu, gpu->capability);
}

Target generic_cuda(int capability) {
  const auto distance = [&](const Gpu& gpu) {
    return std::pair(gpu.kind != DeviceKind::cuda, std::abs(gpu.capability - capability));
  };
  return gpu_target(*std::ranges::min_element(kGpus, {}, distance), capability);
}

int compute_capability(const Target& target) {
  int capability = 0;
  if (target.kind == DeviceKind::cuda && target.isa.starts_with("sm_")) {
    std::from_chars(target.isa.data() + 3, target.isa.data() + target.isa.size(), capability);
  }
  return capability;
}

}  // namespace kerntune
