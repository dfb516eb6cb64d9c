// Turns generated programs into checked measurements on one device.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/render/program.h"
#include "tuner/search/measurement.h"
#include "tuner/target/target.h"

namespace kerntune {

struct MeasureOptions {
  using Duration = std::chrono::duration<double>;

  // Only check results: nothing is timed and the device is not locked.
  bool check_only = false;
  // The best time so far, or 0. A candidate several times slower is stopped as `too_slow`.
  double best_ms = 0;
  // The baseline. A candidate that beats the best may be served with no race, so its whole output
  // is first compared with this one's.
  std::optional<Program> reference;
  // The most that one run of one candidate may take.
  Duration trial_timeout = std::chrono::seconds(60);
  // After this long no further candidate is begun. The first always is.
  std::optional<Duration> budget;
  // Abandons the batch, also in the middle of a trial.
  std::stop_token stop;
  // If given, measure() tells it of each result as soon as it is known, on the calling thread.
  std::function<void(size_t index, const Measurement&)> on_result;
};

// One entry per program. An empty one was not measured: the budget ran out or a stop came.
using Measurements = std::vector<std::optional<Measurement>>;

// A candidate's failure is a Measurement. A failure of the machine (no compiler, too little
// memory, a device that stays locked) throws Error, after which the back end is still usable.
// Test data is kept between calls for one kernel. Not thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // The device as it is. A call's target may differ from it in anything the device can still run.
  virtual const Target& target() const = 0;

  // Compiles, checks and times each program.
  virtual Measurements measure(const Kernel& kernel, const Target& target,
                               std::span<const Program> programs,
                               const MeasureOptions& options) = 0;

  // Checks each finalist, compares its whole output with that of the first, then times them in
  // turns, so that the machine's drift favours none. The budget limits the rounds; every finalist
  // is measured unless a stop comes.
  virtual Measurements race(const Kernel& kernel, const Target& target,
                            std::span<const Program> finalists, const MeasureOptions& options) = 0;

  // Frees the test data and whatever else is kept between calls.
  virtual void release() = 0;
};

// The back end of a local device: "cpu", or empty for the best on offer. Throws InputError for a
// device that this machine lacks, and Error as detect_cpu_target() does.
std::unique_ptr<Backend> open_backend(std::string_view device);

}  // namespace kerntune
