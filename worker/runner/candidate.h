#pragma once

#include "worker/device/runner_protocol.h"

namespace kerntune::runner {

// A loaded candidate. It is never unloaded, because closing the last user of libgomp would pull the
// code from under that library's idle threads.
class Candidate {
 public:
  using Entry = void (*)(void** arguments, void* scratch);

  // Throws Error if the library cannot be loaded.
  explicit Candidate(const Open& request);

  int64_t scratch_bytes() const { return scratch_bytes_; }
  Entry entry() const { return entry_; }

 private:
  Entry entry_ = nullptr;
  int64_t scratch_bytes_;
};

}  // namespace kerntune::runner
