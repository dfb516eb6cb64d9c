#pragma once

#include <string_view>

#include "worker/device/posix.h"

namespace kerntune {

// Keeps other kerntune processes, of any user, off a device while it is held. The lock file lives
// in KERNTUNE_LOCK_DIR, else /tmp. The system releases the lock if its holder dies.
class DeviceLock {
 public:
  // Waits for its turn. Throws Error, naming the holder, after `patience`; and Stopped.
  DeviceLock(std::string_view device, Seconds patience, const std::stop_token& stop);

 private:
  FileDescriptor file_;
};

}  // namespace kerntune
