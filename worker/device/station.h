#pragma once

#include <memory>

#include "tuner/kernel/evaluate/value.h"
#include "worker/device/backend.h"
#include "worker/device/bench.h"
#include "worker/device/library_cache.h"

namespace kerntune {

// All that a back end keeps for one kernel between batches: its bench and, for a user's own source,
// a sandbox and the libraries that were built in it.
class Station {
 public:
  // `shared` builds generated code. It, `device` and `access` must outlive the station.
  Station(Tunable kernel, const Target& target, const DeviceChoice& choice,
          const LocalDevice& device, const SourceAccess& access, std::vector<Inputs> more_data,
          LibraryCache& shared);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;

  bool serves(const Tunable& kernel, const Target& target,
              const std::vector<Inputs>& more_data) const;
  Bench& bench() { return *bench_; }
  // Adds what the kernel needs to the device's set-up.
  RunnerSetup completed(RunnerSetup setup, const Target& target) const;
  // As LibraryCache's. Thread-safe.
  Built build(const Target& target, const Program& program, Seconds timeout, Instant deadline,
              const std::stop_token& stop);
  // Ends its own idle compilers.
  void rest();

 private:
  Tunable kernel_;
  Arithmetic arithmetic_;
  std::vector<Inputs> more_data_;
  DeviceChoice choice_;
  std::shared_ptr<const Sandbox> sandbox_;  // Null for a formula, as are the next two.
  std::optional<SourceBuild> own_;
  std::optional<LibraryCache> own_libraries_;
  LibraryCache& shared_;
  std::unique_ptr<Bench> bench_;
};

}  // namespace kerntune
