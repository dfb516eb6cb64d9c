#include <algorithm>

#include "server/tuning/task.h"
#include "tuner/tunable/roofline_probe.h"

namespace kerntune {
namespace {

constexpr size_t kTrialsPerProbe = 2;
constexpr double kTimeoutSeconds = 10;
// The probes take a second or two, which a shorter job would miss. A client's start-up comes off
// its limit, so this is what is left of 30.
constexpr double kSecondsWorthProbing = 28;

// What a job's probes have found. It is stored only if each of them has given a time.
struct Peaks {
  Roofline roofline;
  size_t missing = 0;
};

// It goes out once, whether or not it comes back.
class ProbeTask final : public Task {
 public:
  ProbeTask(JobContext& job, const RooflineProbe& probe, std::shared_ptr<Peaks> peaks)
      : Task(job, probe.kernel, Phase::baseline), probe_(probe), peaks_(std::move(peaks)) {}

 private:
  Recipe open() override {
    const SearchOptions options{.strategy = "evolution", .space = probe_.space};
    return {.search = std::make_shared<KernelSearch>(kernel(), job_.target, options),
            .wanted = kTrialsPerProbe};
  }

  void complete(Batch& batch) override { batch.trial_timeout_seconds = kTimeoutSeconds; }
  void note_batch(BatchEnding, double, size_t) override { queue_.clear(); }

  void record(const std::vector<Measured>& results) override {
    const double amount = probe_.bytes > 0 ? kernel()->work().bytes : kernel()->work().operations;
    for (const auto& [contender, measurement] : results) {
      if (measurement.ok()) rate_ = std::max(rate_, amount / measurement.time_ms / 1e6);
    }
  }

  bool move_on() override {
    if (!queue_.empty() || rate_ == 0) return queue_.empty();
    (probe_.bytes > 0 ? peaks_->roofline.gbps[probe_.bytes] : peaks_->roofline.gflops) = rate_;
    if (--peaks_->missing == 0) {
      job_.roofline = higher_of(job_.roofline, peaks_->roofline);
      job_.store.set_roofline(target_key(job_.target), job_.roofline);
    }
    return true;
  }

  RooflineProbe probe_;
  std::shared_ptr<Peaks> peaks_;
  double rate_ = 0;  // The best so far, in GB/s or GFLOP/s.
};

}  // namespace

std::vector<std::unique_ptr<Task>> make_probe_tasks(JobContext& job, size_t searches) {
  const TuneRequest& request = job.request;
  const bool has_use = request.trials == 0 && request.search.schedule.empty() &&
                       (searches > 1 || is_greedy(request.search.strategy));
  const bool is_known = !job.roofline.empty() && !request.retune;
  if (!has_use || is_known || device_of_sources(request.kernels) ||
      job.budget.limit() < kSecondsWorthProbing)
    return {};
  const auto peaks = std::make_shared<Peaks>();
  std::vector<std::unique_ptr<Task>> tasks;
  for (const RooflineProbe& probe : roofline_probes(job.target)) {
    tasks.push_back(std::make_unique<ProbeTask>(job, probe, peaks));
    ++peaks->missing;
  }
  return tasks;
}

}  // namespace kerntune
