#include "worker/device/cpu_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "tuner/base/error.h"
#include "tuner/base/text.h"
#include "tuner/target/dot_unit.h"
#include "worker/device/c_compiler.h"
#include "worker/device/host_limits.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace kerntune {
namespace {

std::string cpu_model() {
  std::map<std::string, std::string> fields;
  std::ifstream cpuinfo("/proc/cpuinfo");
  // Only the first processor's block: reading them all is slow on a large machine.
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    fields[std::string(trimmed(line.substr(0, colon)))] = trimmed(line.substr(colon + 1));
  }
  if (fields.contains("CPU part")) {
    return fmt::format("ARM {} part {}", fields["CPU implementer"], fields["CPU part"]);
  }
  std::string name = fields.contains("model name") ? fields["model name"] : "unknown";
  if (name.find_first_of("0123456789") != std::string::npos) return name;
  // A hypervisor may give one vague name to several generations, whose results must not mix.
  return fmt::format("{} (family {} model {})", name, fields["cpu family"], fields["model"]);
}

void read_cache_sizes(DeviceLimits& limits) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int level = 0;
    std::string type;
    int64_t kibibytes = 0;
    if (!(std::ifstream(folder + "level") >> level)) return;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> kibibytes;
    if (type == "Instruction" || kibibytes <= 0) continue;
    if (level == 1) limits.l1_bytes = kibibytes << 10;
    if (level == 2) limits.l2_bytes = kibibytes << 10;
  }
}

std::string_view chosen_isa() {
  std::vector<std::string_view> offered = cpu_isas();
  std::erase_if(offered, [](std::string_view isa) { return !host_supports(isa); });
  if (offered.empty()) throw Error("this CPU is not supported: kerntune needs x86-64 or AArch64");
  const char* wanted = std::getenv("KERNTUNE_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return offered.front();
  if (const auto found = std::ranges::find(offered, std::string_view(wanted));
      found != offered.end()) {
    return *found;
  }
  throw InputError(fmt::format("KERNTUNE_CPU_ISA is '{}', but this CPU offers {}", wanted,
                               fmt::join(offered, ", ")));
}

int host_features() {
#if defined(__x86_64__)
  unsigned avx = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &avx, &unused, &unused, &unused);
  return (__builtin_cpu_supports("avx512vnni") ? kAvx512Vnni : 0) |
         ((avx & bit_AVXVNNI) != 0 ? kAvxVnni : 0);
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? kNeonDot : 0;
#else
  return 0;
#endif
}

}  // namespace

std::vector<std::string> cpu_flags_of(std::string_view isa) {
  if (isa == "neon") return {"asimd"};
  if (isa == "sse2") return {"sse2"};
  if (isa != "avx2" && isa != "avx512") return {};
  std::vector<std::string> flags{"avx2", "fma", "bmi1", "bmi2", "f16c"};
  if (isa == "avx512")
    flags.insert(flags.end(), {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  return flags;
}

bool host_supports([[maybe_unused]] std::string_view isa) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return isa == "sse2" || (isa == "avx2" && avx2) || (isa == "avx512" && avx512);
#elif defined(__aarch64__)
  return isa == "neon";
#else
  return false;
#endif
}

int usable_cores() {
  const int cores = allowed_cores();
  return std::min(cores, cgroup_cores().value_or(cores));
}

Target host_cpu() {
  Target target = generic_cpu(chosen_isa()).value_or(Target{});
  target.model = cpu_model();
  target.threads = usable_cores();
  read_cache_sizes(target.limits);
  target.limits.features = host_features();
  return target;
}

Target detect_cpu_target() {
  Target target = host_cpu();
  target.compiler = local_compiler();
  return target;
}

}  // namespace kerntune
