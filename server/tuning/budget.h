#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "tuner/search/phase.h"

namespace kerntune {

// Shares a job's time limit among its kernels, from what their batches are seen to cost. Kernels
// take turns, and each gets a slice of what is left by then. Times are in seconds,
// and moments count from the job's start.
class Budget {
 public:
  struct Allowance {
    size_t trials = 0;   // 0 ends the search.
    double seconds = 0;  // 0 for no limit.
  };

  // A `limit` of 0 means none.
  Budget(double limit, size_t kernels);

  double limit() const { return limit_; }
  // Whether the job must end now, without waiting for the batch that is out.
  bool overrun(double now) const;

  // A batch took `seconds` and gave `trials` results. `best_ms` is the kernel's best time so far.
  void observe(size_t kernel, Phase phase, double seconds, size_t trials, double best_ms);
  // What the kernel's batches have taken in all.
  double spent(size_t kernel) const { return costs_[kernel].spent; }

  // Gives larger slices to the kernels with more to gain, and puts them last, so that what the
  // others leave goes to them. `gains` has one for each kernel, in any unit.
  void weigh(const std::vector<double>& gains);
  // The kernels, as they take their turns.
  const std::vector<size_t>& order() const { return order_; }
  // Starts the kernel's turn.
  void begin_slice(size_t kernel, double now);
  // How much of the time for its search has passed. 0 with no limit.
  double search_share(size_t kernel, double now) const;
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
    double weight = 1;
    double slice_end = 0;
    double slice_seconds = 0;  // Without the set-up.
  };

  double due_setup(size_t kernel) const { return loaded_ == kernel ? 0 : costs_[kernel].setup; }
  double trial_cost(size_t kernel, double time_ms) const;
  double race_cost(size_t kernel, const std::vector<double>& times_ms) const;
  double wanted_race_seconds(size_t kernel) const;

  double limit_;
  std::vector<Costs> costs_;
  std::vector<size_t> order_;
  std::optional<size_t> loaded_;  // The kernel of the last batch.
};

}  // namespace kerntune
