#include "worker/device/device_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

// Two bytes of the file are locked. A waiter holds the turnstile, so that a busy process cannot
// release the device and take it straight back.
constexpr int kTurnstile = 0;
constexpr int kDevice = 1;
constexpr size_t kHolderLength = 100;

[[noreturn]] void fail(const std::string& path) {
  throw Error(
      fmt::format("cannot use the lock file {}: {}. Set KERNTUNE_LOCK_DIR to a folder "
                  "that every user of the device can write.",
                  path, error_text(errno)));
}

FileDescriptor open_shared(const std::string& path) {
  constexpr int kFlags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
  FileDescriptor file(open(path.c_str(), kFlags | O_CREAT | O_EXCL, 0666));
  if (file.is_open()) {
    fchmod(file.get(), 0666);
  } else if (errno == EEXIST) {
    // Without O_CREAT, which Linux refuses for another user's file in /tmp.
    file = FileDescriptor(open(path.c_str(), kFlags));
  }
  if (!file.is_open()) fail(path);
  return file;
}

bool set_lock(const FileDescriptor& file, int byte, short type) {
  const struct flock lock { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

std::string holder_of(const FileDescriptor& file) {
  std::array<char, kHolderLength> text{};
  const ssize_t length = pread(file.get(), text.data(), text.size(), 0);
  const auto end = std::find_if(text.begin(), text.begin() + std::max<ssize_t>(length, 0),
                                [](char c) { return c < ' ' || c > '~'; });
  return end == text.begin() ? "another process" : std::string(text.begin(), end);
}

}  // namespace

DeviceLock::DeviceLock(std::string_view device, Seconds patience, const std::stop_token& stop) {
  const char* folder = std::getenv("KERNTUNE_LOCK_DIR");
  const std::string path = fmt::format(
      "{}/kerntune-{}.lock", folder != nullptr && *folder != '\0' ? folder : "/tmp", device);
  file_ = open_shared(path);

  const Instant deadline = now() + patience;
  for (const int byte : {kTurnstile, kDevice}) {
    while (!set_lock(file_, byte, F_WRLCK)) {
      if (errno != EAGAIN && errno != EACCES) fail(path);
      if (stop.stop_requested()) throw Stopped();
      if (now() >= deadline) {
        throw Error(
            fmt::format("the {} is still in use by {} after {:g} s (lock file {}). Wait "
                        "for that process, or stop it.",
                        device, holder_of(file_), patience.count(), path));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  set_lock(file_, kTurnstile, F_UNLCK);

  const std::string holder = fmt::format("process {} ({:.40}, user {})\n", getpid(),
                                         program_invocation_short_name, getuid());
  // The name only improves a waiter's message, so a full disk does not matter.
  [[maybe_unused]] const ssize_t written = pwrite(file_.get(), holder.data(), holder.size(), 0);
}

}  // namespace kerntune
