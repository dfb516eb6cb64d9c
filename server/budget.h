#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "tuner/search/phase.h"

namespace kerntune {

// Shares a job's time limit among its kernels, from what their batches are seen to cost. Kernels
// take their turns in order, and each gets a slice of what is left by then. Times are in seconds,
// and moments count from the job's start.
class Budget {
 public:
  struct Allowance {
    size_t trials = 0;   // 0 ends the search.
    double seconds = 0;  // 0 for no limit.
  };

  // A `limit` of 0 means none.
  Budget(double limit, size_t kernels) : limit_(limit), costs_(kernels) {}

  double limit() const { return limit_; }
  // Whether the job must end now, without waiting for the batch that is out.
  bool overrun(double now) const;

  // A batch took `seconds` and gave `trials` results. `best_ms` is the kernel's best time so far.
  void observe(size_t kernel, Phase phase, double seconds, size_t trials, double best_ms);
  // What the kernel's batches have taken in all.
  double spent(size_t kernel) const { return costs_[kernel].spent; }

  // Starts the kernel's turn.
  void begin_slice(size_t kernel, double now);
  // The next search batch, leaving time for a race.
  Allowance search_batch(size_t kernel, double now, double best_ms, bool on_gpu) const;
  // How long a race of candidates with these times may take. Empty if it cannot fit.
  std::optional<double> race(size_t kernel, double now, const std::vector<double>& times_ms) const;

 private:
  struct Costs {
    double setup = 0;  // Paid whenever the worker switches to this kernel, to make its test data.
    double search_seconds = 0;
    size_t search_trials = 0;
    double quickest_batch = 0;  // Of the search.
    double spent = 0;
    double slice_end = 0;
    double slice_seconds = 0;  // Without the set-up.
  };

  double due_setup(size_t kernel) const { return loaded_ == kernel ? 0 : costs_[kernel].setup; }
  double trial_cost(size_t kernel, double time_ms) const;
  double race_cost(size_t kernel, const std::vector<double>& times_ms) const;
  double wanted_race_seconds(size_t kernel) const;

  double limit_;
  std::vector<Costs> costs_;
  std::optional<size_t> loaded_;  // The kernel of the last batch.
};

}  // namespace kerntune
