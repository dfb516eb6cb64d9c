#pragma once

#include <vector>

#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Runs source kernels on the contents of their files, and compares their whole outputs with
// answers, or with those of a configuration that it has kept.
class Examiner {
 public:
  Examined examine(Workspace& workspace, const Examine& request);

 private:
  struct Expected {
    MappedFile answer;
    std::vector<std::byte> kept{};
    double typical = 0;  // Its typical_size().

    std::span<const std::byte> bytes() const { return kept.empty() ? answer.bytes() : kept; }
  };

  void compare(Workspace& workspace, int argument, bool keeps, Examined& examined);

  std::vector<Expected> expected_;  // By argument.
};

}  // namespace kerntune::runner
