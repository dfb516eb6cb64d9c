#include "server/tuning/roofline_probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

constexpr size_t kTrialsPerProbe = 2;
constexpr double kTimeoutSeconds = 10;

}  // namespace

RooflineProbes::RooflineProbes(const Target& target) : target_(target) {
  for (const RooflineProbe& probe : roofline_probes(target)) probes_.push_back({probe});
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

const Tunable* RooflineProbes::kernel_of(uint64_t trial) const {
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
    batch.trials.push_back({next_id++, probe->kernel->program(target_, candidate->schedule)});
  }
  return batch;
}

void RooflineProbes::accept(const std::vector<TrialResult>& results) {
  for (const Probe& probe : probes_) {
    for (const auto& [id, measurement] : results) {
      if (!probe.has(id) || !measurement.ok()) continue;
      double& best = probe.bytes > 0 ? roofline_.gbps[probe.bytes] : roofline_.gflops;
      const Work work = probe.kernel->work();
      best = std::max(best,
                      (probe.bytes > 0 ? work.bytes : work.operations) / measurement.time_ms / 1e6);
    }
  }
}

void RooflineProbes::end_batch(uint64_t batch) {
  for (Probe& probe : probes_) probe.ended |= probe.batch == batch;
}

}  // namespace kerntune
