#pragma once

#include <list>

#include "worker/device/backend.h"
#include "worker/device/library_cache.h"
#include "worker/device/test_bench.h"

namespace kerntune {

// Compiles C with the local compiler and runs it in a runner process. Compiling and timing take
// turns, and both hold the device lock.
class CpuBackend : public Backend {
 public:
  // Throws as detect_cpu_target() does.
  CpuBackend();

  const Target& target() const override { return target_; }
  Measurements measure(const Kernel& kernel, const Target& target,
                       std::span<const Program> programs, const MeasureOptions& options) override;
  Measurements race(const Kernel& kernel, const Target& target, std::span<const Program> finalists,
                    const MeasureOptions& options) override;
  void release() override;

 private:
  TestBench& bench_for(const Kernel& kernel);
  // Compiles while the bench is being prepared.
  std::vector<Built> build(TestBench& bench, const Target& target,
                           std::span<const Program> programs, const BuildLimits& limits,
                           const std::stop_token& stop);

  Target target_;
  LibraryCache libraries_;
  std::list<TestBench> benches_;  // Most recent first. Only that one has a runner.
};

}  // namespace kerntune
