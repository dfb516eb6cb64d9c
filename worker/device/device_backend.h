#pragma once

#include <list>

#include "worker/device/backend.h"
#include "worker/device/build_queue.h"
#include "worker/device/device_lock.h"
#include "worker/device/station.h"

namespace kerntune {

// The back end of any local device. It compiles, then checks and times in a runner process, all
// under the device's lock. On a device apart from the host, compiling overlaps the rest.
class DeviceBackend : public Backend {
 public:
  DeviceBackend(LocalDevice device, SourceAccess source)
      : device_(std::move(device)), source_(std::move(source)) {}

  const Target& target() const override { return device_.target; }
  Measurements measure(const Tunable& kernel, const Target& target,
                       std::span<const Program> programs, const MeasureOptions& options) override;
  Measurements race(const Tunable& kernel, const Target& target, std::span<const Program> finalists,
                    const MeasureOptions& options) override;
  void free_device() override;
  void release() override;

 private:
  struct BuildLimits {
    Seconds timeout;                      // For each program.
    Instant last_start = Instant::max();  // Does not apply to the first program.
    Instant deadline = Instant::max();
    bool finish_first = true;  // Whether the first program may pass the deadline.
  };

  // Gives its results to `options.on_result`. Throws Disturbed.
  void measure_once(const Tunable& kernel, const Target& target, std::span<const Program> programs,
                    const MeasureOptions& options);
  // Throws Error if the device cannot run the target's code.
  RunnerSetup setup_for(const Target& target) const;
  std::optional<DeviceLock> lock_device(const MeasureOptions& options);
  Station& station_for(const Tunable& kernel, const Target& target, const MeasureOptions& options);
  // Throws Error unless a SoundnessTest with a candidate's memory passes. It borrows the bench's
  // runner.
  void prove_sound(Bench& bench, const Target& target, int64_t scratch_bytes,
                   const MeasureOptions& options);
  // The arguments must outlive the queue.
  static BuildQueue start_builds(Station& station, const Target& target, const DeviceChoice& choice,
                                 std::span<const Program> programs, const BuildLimits& limits,
                                 const std::stop_token& stop);

  LocalDevice device_;
  SourceAccess source_;
  LibraryCache libraries_;
  std::list<Station> stations_;  // Most recent first. Only that one has a runner.
  // Has started CUDA's driver and nothing more. A GPU that no process has open goes to sleep, and
  // would take seconds to wake for each new runner.
  std::unique_ptr<RunnerChannel> keeper_;
};

}  // namespace kerntune
