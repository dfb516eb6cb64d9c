#include "tuner/target/foreign_target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

constexpr int kMostCapability = 999;

std::optional<Target> built_in_like(const Target& target) {
  if (!target.is_gpu()) return generic_cpu(target.isa);
  const int capability = compute_capability(target);
  if (capability < 1 || capability > kMostCapability) return generic_gpu(target.isa);
  return generic_cuda(capability);
}

void check_range(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  throw InputError(fmt::format("this kind of target cannot have {} = {}", name, value));
}

void check_label(std::string_view name, const std::string& text) {
  if (text.size() <= kMaxNameLength && printable(text) == text) return;
  throw InputError(
      fmt::format("a target's {} must be at most {} bytes long, with no control characters", name,
                  kMaxNameLength));
}

// Schedules are shaped by dividing by these and multiplying them.
void check_limits(const Target& target, const DeviceLimits& usual) {
  const DeviceLimits& limits = target.limits;
  const auto check_fixed = [&](std::string_view name, int DeviceLimits::*limit) {
    check_range(name, limits.*limit, usual.*limit, usual.*limit);
  };
  check_fixed("vector_bytes", &DeviceLimits::vector_bytes);
  check_fixed("vector_registers", &DeviceLimits::vector_registers);
  check_fixed("thread_registers", &DeviceLimits::thread_registers);
  check_range("l1_bytes", limits.l1_bytes, 1 << 10, int64_t{1} << 40);
  check_range("l2_bytes", limits.l2_bytes, 1 << 10, int64_t{1} << 40);
  const auto check_gpu = [&](std::string_view name, int64_t value, int64_t most) {
    check_range(name, value, target.is_gpu() ? 1 : 0, target.is_gpu() ? most : 0);
  };
  check_gpu("compute_units", limits.compute_units, 1 << 16);
  check_gpu("warp_threads", limits.warp_threads, 1 << 10);
  check_gpu("block_threads", limits.block_threads, 1 << 16);
  check_gpu("block_registers", limits.block_registers, 1 << 24);
  check_gpu("shared_bytes", limits.shared_bytes, int64_t{1} << 40);
  check_gpu("grid_blocks", limits.grid_blocks, INT64_MAX);
}

}  // namespace

void check_labels(const Target& target) {
  check_label("model", target.model);
  check_label("isa", target.isa);
  check_label("compiler", target.compiler);
  check_label("driver", target.driver);
  for (const std::string& flag : target.flags) check_label("flags", flag);
}

void check_foreign_target(const Target& target) {
  const std::optional<Target> usual = built_in_like(target);
  if (!usual || usual->kind != target.kind || usual->isa != target.isa) {
    throw InputError(
        fmt::format("no {} target has the instruction set '{}'", name_of(target.kind), target.isa));
  }
  std::vector<std::string> flags = target.flags;
  const KindTraits& traits = traits_of(target.kind);
  const std::string_view optional = traits.exact_division_flag;
  if (!optional.empty() && !flags.empty() && flags.back() == optional) flags.pop_back();
  if (flags != usual->flags) {
    throw InputError(fmt::format(
        "the target has the compiler flags '{}', and only kerntune's own are accepted: '{}'",
        fmt::join(target.flags, " "), fmt::join(usual->flags, " ")));
  }
  if (target.tf32 && !traits.has_tf32) throw InputError("only a CUDA device has TF32");
  if (target.winograd && target.is_gpu()) throw InputError("only a CPU has Winograd's algorithm");
  check_range("threads", target.threads, 1, target.is_gpu() ? 1 : kMostForeignThreads);
  check_limits(target, usual->limits);
}

}  // namespace kerntune
