#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>

#include "worker/device/posix.h"

namespace kerntune {

// Keeps other kerntune processes, of any user, off a device while it is held. The lock file lives
// in KERNTUNE_LOCK_DIR, else /tmp. The system releases the lock if its holder dies, and a waiter
// takes it over if its holder is frozen.
class DeviceLock {
 public:
  static constexpr Seconds kSilence{5};

  // Waits for its turn, or until the holder has shown no sign of life for `silence`. Throws Error,
  // naming the holder, after `patience`; and Stopped. It calls `on_wait` first if it has to wait.
  DeviceLock(std::string_view device, Seconds patience, const std::stop_token& stop,
             Seconds silence = kSilence, std::function<void()> on_wait = {});

  // Throws Disturbed if the lock was taken over, so that what was timed under it is void.
  void check() const;

 private:
  bool try_lock(bool holder_is_frozen);

  FileDescriptor file_;
  uint32_t era_ = 0;
  std::jthread heartbeat_;
};

}  // namespace kerntune
