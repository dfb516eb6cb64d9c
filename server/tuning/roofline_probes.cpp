#include "server/tuning/roofline_probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/work.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

constexpr size_t kTrialsPerProbe = 2;
constexpr double kTimeoutSeconds = 10;
constexpr int64_t kRowElements = 4096;
constexpr int64_t kSums = 12;  // Enough to keep two multipliers busy.

// Each sum's other factor stays in a register, so multiplying and adding is all that it does.
Kernel arithmetic_probe(int64_t sums) {
  return parse_kernels(
      fmt::format("kernel arithmetic {{\n in A: f32[{0}]\n in B: f32[{1}]\n"
                  "out Y: f32[{0}]\n Y[i] = sum(k < {1}: A[i] * B[k])\n}}",
                  sums, kRowElements))[0];
}

Kernel memory_probe(int64_t bytes) {
  return parse_kernels(
      fmt::format("kernel memory {{\n in A: f32[{0}, {1}]\n out Y: f32[{0}]\n"
                  "Y[i] = sum(j < {1}: A[i, j])\n}}",
                  bytes / sizeof(float) / kRowElements, kRowElements))[0];
}

}  // namespace

RooflineProbes::RooflineProbes(const Target& target) : target_(target) {
  const int64_t lanes = target.limits.vector_bytes / bytes_of(DType::f32);
  const int64_t threads = target.is_gpu() ? 1024 * std::max(1, target.limits.compute_units)
                                          : 32 * lanes * target.threads;
  KnobChoices space{{"upcast.i", {kSums}}, {"unroll.k", {4, 8}}};
  if (target.is_gpu()) {
    space.insert({{"group.k", {1}}, {"split.k", {1}}});
  } else {
    space.insert({{"vector.i", {lanes}}, {"vector.k", {1}}, {"upcast.k", {1}}, {"pack.A", {0}}});
  }
  probes_.push_back({arithmetic_probe(kSums * threads), std::move(space)});
  // They lie in successive levels of a CPU's caches.
  for (const int64_t bytes : {1 << 20, 8 << 20, 64 << 20}) {
    probes_.push_back({memory_probe(bytes), {}, bytes});
  }
}

bool RooflineProbes::finished() const { return std::ranges::all_of(probes_, &Probe::ended); }

bool RooflineProbes::is_complete() const {
  return roofline_.gflops > 0 && 1 + roofline_.gbps.size() == probes_.size();
}

size_t RooflineProbes::batches_out() const {
  return std::ranges::count_if(probes_, [](const Probe& p) { return p.batch != 0 && !p.ended; });
}

bool RooflineProbes::holds(uint64_t batch) const {
  return batch != 0 &&
         std::ranges::any_of(probes_, [&](const Probe& p) { return p.batch == batch && !p.ended; });
}

const Kernel* RooflineProbes::kernel_of(uint64_t trial) const {
  const auto probe = std::ranges::find_if(probes_, [&](const Probe& p) { return p.has(trial); });
  return probe == probes_.end() ? nullptr : &probe->kernel;
}

std::optional<Batch> RooflineProbes::next_batch(uint64_t& next_id) {
  const auto probe = std::ranges::find(probes_, 0, &Probe::batch);
  if (probe == probes_.end()) return std::nullopt;
  Batch batch{.id = probe->batch = next_id++,
              .kernel = probe->kernel,
              .target = target_,
              .trial_timeout_seconds = kTimeoutSeconds};
  KernelSearch search(probe->kernel, target_, {.strategy = "evolution", .space = probe->space});
  for (; probe->trials < kTrialsPerProbe; ++probe->trials) {
    const std::optional<Candidate> candidate = search.ask();
    if (!candidate) break;
    batch.trials.push_back({next_id++, generate(probe->kernel, target_, candidate->schedule)});
  }
  return batch;
}

void RooflineProbes::accept(const std::vector<TrialResult>& results) {
  for (const Probe& probe : probes_) {
    for (const auto& [id, measurement] : results) {
      if (!probe.has(id) || !measurement.ok()) continue;
      double& best = probe.bytes > 0 ? roofline_.gbps[probe.bytes] : roofline_.gflops;
      const Work work = work_of(probe.kernel);
      best = std::max(best,
                      (probe.bytes > 0 ? work.bytes : work.operations) / measurement.time_ms / 1e6);
    }
  }
}

void RooflineProbes::end_batch(uint64_t batch) {
  for (Probe& probe : probes_) probe.ended |= probe.batch == batch;
}

}  // namespace kerntune
