#pragma once

#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/property/support/checks.h"
#include "tests/support/devices.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {

using testing::kernel_of;
using testing::random_schedules;
using testing::require_correct;
using testing::seeds;

struct Device {
  explicit Device(std::string_view kind) : backend(open_backend(kind)), target(backend->target()) {}

  void check(const Kernel& kernel, const std::vector<std::string>& schedules) const {
    require_correct(*backend, kernel, target, schedules);
  }

  testing::WorkerEnvironment environment;
  testing::PoclEnvironment pocl;
  testing::FakeCuda cuda;
  std::unique_ptr<Backend> backend;
  Target target;
};

// Points from all over a narrowed space.
inline std::vector<std::string> candidates(const Kernel& kernel, const Target& target,
                                           SearchOptions options, int count) {
  options.strategy = "random";
  KernelSearch search(kernel, target, options);
  std::vector<std::string> schedules;
  while (std::ssize(schedules) < count) {
    const std::optional<Candidate> candidate = search.ask();
    if (!candidate) break;
    schedules.push_back(candidate->schedule);
  }
  REQUIRE_FALSE(schedules.empty());
  return schedules;
}

}  // namespace kerntune
