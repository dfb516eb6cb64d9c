#pragma once

#include "worker/device/runner_protocol.h"

namespace kerntune::runner {

// A loaded candidate. It is never unloaded, because closing the last user of libgomp would pull the
// code from under that library's idle threads.
struct Candidate {
  // `arguments` ends with the prepared memory, and the address of the scalars.
  using Entry = void (*)(void** arguments, void* scratch);

  // Throws Error if the library cannot be loaded.
  explicit Candidate(const Open& request);

  Program program;
  Entry entry = nullptr;
  Entry prepare = nullptr;  // Null if it has no such step.
};

}  // namespace kerntune::runner
