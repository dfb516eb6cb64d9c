// Ends the runner when a candidate overruns or touches a guard, after telling the worker why.
#pragma once

#include "worker/device/runner_protocol.h"
#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Call it once, before any candidate runs. It also turns core dumps off, and makes the runner end
// as soon as the worker's side of the socket closes.
void install_watchdog();

// For where candidates may crash this process: a core pattern that pipes to a crash reporter
// ignores the limit on core dumps. It also closes much of /proc/self, which a GPU's driver may
// need.
void hide_from_crash_reporters();

// Sends a last reply and exits. Async-signal-safe.
[[noreturn]] void give_up(Kind kind, int buffer = 0);

// Watches the candidate calls made during its life. Only one may exist at a time.
class Watch {
 public:
  Watch(const Workspace& workspace, Limits limits);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();
};

}  // namespace kerntune::runner
