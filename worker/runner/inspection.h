#pragma once

#include <vector>

#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Runs candidates on poisoned buffers and gathers what the worker needs to judge them.
class Inspector {
 public:
  Checked check(Workspace& workspace, const Check& request);

 private:
  std::vector<std::vector<std::byte>> kept_;  // By argument: the outputs of Comparison::keep.
};

}  // namespace kerntune::runner
