#pragma once

#include "worker/device/runner_protocol.h"
#include "worker/runner/workspace.h"

namespace kerntune::runner {

// A loaded candidate. It is never unloaded, because closing the last user of libgomp would pull the
// code from under that library's idle threads.
class Candidate {
 public:
  // Throws Error if the library cannot be loaded.
  explicit Candidate(const Open& request);

  int64_t scratch_bytes() const { return scratch_bytes_; }

  // Calls the kernel `calls` times in a row under the watchdog. Returns the seconds they took.
  double run(Workspace& workspace, Limits limits, int calls = 1) const;

 private:
  void (*entry_)(void** arguments, void* scratch) = nullptr;
  int64_t scratch_bytes_;
};

// Ends the runner if a canary of the workspace has changed.
void verify_canaries(const Workspace& workspace);

}  // namespace kerntune::runner
