#pragma once

#include <optional>
#include <vector>

#include "proto/worker_types.h"
#include "tuner/search/knobs.h"
#include "tuner/target/roofline.h"

namespace kerntune {

// Measures a target's roofline. Its probes are ordinary kernels, so any back end can run them. Each
// goes out once, whether or not it comes back.
class RooflineProbes {
 public:
  // One that is finished, with nothing measured.
  RooflineProbes() = default;
  explicit RooflineProbes(const Target& target);

  bool finished() const;
  // Whether every probe has given a time.
  bool is_complete() const;
  size_t batches_out() const;
  bool holds(uint64_t batch) const;
  // Null if the trial is not its own.
  const Kernel* kernel_of(uint64_t trial) const;
  const Roofline& roofline() const { return roofline_; }

  // Takes ids from `next_id`, counting up. Empty if all probes have gone out.
  std::optional<Batch> next_batch(uint64_t& next_id);
  // Ignores results that are not its own.
  void accept(const std::vector<TrialResult>& results);
  void end_batch(uint64_t batch);

 private:
  struct Probe {
    Kernel kernel;
    KnobChoices space;
    int64_t bytes = 0;   // That it reads, or 0 if it measures arithmetic.
    uint64_t batch = 0;  // Its trials' ids follow this one.
    size_t trials = 0;
    bool ended = false;

    bool has(uint64_t trial) const { return trial > batch && trial <= batch + trials; }
  };

  Target target_;
  std::vector<Probe> probes_;
  Roofline roofline_;
};

}  // namespace kerntune
