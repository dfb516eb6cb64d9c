#include "tuner/target/target.h"

#include <fmt/format.h>

#include <array>

#include "tuner/base/hash.h"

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

}  // namespace

std::string_view name_of(DeviceKind kind) {
  constexpr std::array<std::string_view, 3> kNames{"cpu", "cuda", "opencl"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view name_of(CacheMode mode) { return mode == CacheMode::warm ? "warm" : "cold"; }

std::string target_key(const Target& target) {
  return sha256_hex(fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}", name_of(target.kind),
                                target.model, target.isa, target.threads, name_of(target.cache),
                                target.compiler, fmt::join(target.flags, " "), target.driver));
}

std::string describe(const Target& target) {
  return fmt::format("{}:{}, {}, {} thread{}, {}{}{}", name_of(target.kind), target.model,
                     target.isa, target.threads, target.threads == 1 ? "" : "s",
                     name_of(target.cache), target.compiler.empty() ? "" : ", ", target.compiler);
}

std::vector<std::string_view> cpu_isas() {
  std::vector<std::string_view> names;
  names.reserve(kIsas.size());
  for (const Isa& isa : kIsas) names.push_back(isa.name);
  return names;
}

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

}  // namespace kerntune
