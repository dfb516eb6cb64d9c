#pragma once

#include <array>
#include <span>

#include "worker/device/backend.h"
#include "worker/device/bench.h"
#include "worker/device/library_cache.h"

namespace kerntune {

// Decides how the compiled candidates of one batch are checked and for how long they are timed.
// Calls throw Error and Stopped.
class Trials {
 public:
  // A glance settles most candidates. Those that are still close to the best get a proper look, and
  // the closest a second one.
  struct Care {
    double glance_seconds;
    double look_seconds;
    std::array<double, 2> close_factors;
    size_t fewest_rounds;  // After these, a race ends once its leader stands clear of the rest.
  };

  // The bench is prepared. It and the options must outlive this object. `on_host` says whether
  // candidates run on the CPU. `source` is null for generated code.
  Trials(Bench& bench, CacheMode cache, bool on_host, const MeasureOptions& options,
         const SourceKernel* source = nullptr);

  // Each argument holds a library or a failure to build one.
  void compare_with(const Built& reference);
  Measurement measure(const Built& candidate);
  Measurements race(std::span<const Built> finalists, Instant deadline);

 private:
  struct Entrant {
    SharedLibrary library;
    std::optional<Measurement> failure;
    std::vector<double> seconds;  // Of each round, ascending.
    int runs = 0;
  };

  double too_slow_seconds() const;
  runner::Limits limits() const;
  bool is_clear_loser(double seconds) const;
  runner::Timed time(const SharedLibrary& library);
  void compare_whole_output(const SharedLibrary& library);
  void cross_check(std::vector<Entrant>& entrants, DataSet set);
  static bool is_decided(const std::vector<Entrant>& entrants);
  void time_round(std::vector<Entrant>& entrants, size_t round);

  Bench& bench_;
  bool cold_;
  bool on_host_;
  const MeasureOptions& options_;
  Care care_;
  bool patient_;
  int least_runs_;
  SharedLibrary reference_;  // May be null.
  double best_seconds_;      // Infinite while there is no best.
};

}  // namespace kerntune
