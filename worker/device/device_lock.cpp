#include "worker/device/device_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "worker/device/disturbance.h"
#include "worker/gpu/dynamic_library.h"

namespace kerntune {
namespace {

// Two bytes of the file are locked. A waiter holds the turnstile, so that a busy process cannot
// release the device and take it straight back. Nobody can take a byte from a frozen process, so
// the device's byte depends on the era, a number in the file that each takeover raises.
constexpr off_t kTurnstile = 0;
constexpr off_t kFirstDeviceByte = 1;
constexpr size_t kHolderLength = 100;
constexpr off_t kEraOffset = 128;

constexpr Seconds kRetryPeriod{0.01};
// After this, a waiter tries the device without the turnstile, whose holder may be frozen.
constexpr Seconds kTurnstilePatience{0.25};
constexpr Seconds kHeartbeatPeriod{1};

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

bool set_lock(const FileDescriptor& file, off_t byte, short type) {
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

uint32_t era_of(const FileDescriptor& file) {
  uint32_t era = 0;
  return pread(file.get(), &era, sizeof era, kEraOffset) == sizeof era ? era : 0;
}

// The holder's sign of life is the file's time, which even a full disk can change.
std::pair<time_t, long> last_heartbeat(const FileDescriptor& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void beat(const std::stop_token& stop, int file) {
  while (!stop.stop_requested()) {
    futimens(file, nullptr);
    sleep_unless_stopped(kHeartbeatPeriod, stop);
  }
}

}  // namespace

DeviceLock::DeviceLock(std::string_view device, Seconds patience, const std::stop_token& stop,
                       Seconds silence, std::function<void()> on_wait) {
  const std::string path =
      fmt::format("{}/kerntune-{}.lock", variable_or("KERNTUNE_LOCK_DIR", "/tmp"), device);
  file_ = open_shared(path);

  const Instant start = now();
  auto heartbeat = last_heartbeat(file_);
  Seconds quiet{0};  // Counted in retries, so that a freeze of this process does not add to it.
  while (true) {
    const bool is_next = set_lock(file_, kTurnstile, F_WRLCK);
    if (!is_next && errno != EAGAIN && errno != EACCES) fail(path);
    // The era is read first, so that another waiter's takeover is not mistaken for silence.
    const uint32_t era = era_of(file_);
    const auto earlier = std::exchange(heartbeat, last_heartbeat(file_));
    quiet = heartbeat == earlier && era == era_ ? quiet + kRetryPeriod : Seconds(0);
    era_ = era;
    if ((is_next || now() > start + kTurnstilePatience) && try_lock(quiet > silence)) break;
    if (stop.stop_requested()) throw Stopped();
    if (on_wait) std::exchange(on_wait, nullptr)();
    if (now() >= start + patience) {
      throw Error(
          fmt::format("the {} is still in use by {} after {:g} s (lock file {}). Wait "
                      "for that process, or stop it.",
                      device, holder_of(file_), patience.count(), path));
    }
    std::this_thread::sleep_for(kRetryPeriod);
  }
  set_lock(file_, kTurnstile, F_UNLCK);
  heartbeat_ = std::jthread(beat, file_.get());

  const std::string holder = fmt::format("process {} ({:.40}, user {})\n", getpid(),
                                         program_invocation_short_name, getuid());
  // The name only improves a waiter's message, so a full disk does not matter.
  [[maybe_unused]] const ssize_t written = pwrite(file_.get(), holder.data(), holder.size(), 0);
}

bool DeviceLock::try_lock(bool holder_is_frozen) {
  const uint32_t era = holder_is_frozen ? era_ + 1 : era_;
  if (!set_lock(file_, kFirstDeviceByte + era, F_WRLCK)) return false;
  if (era_of(file_) == era_ &&
      (era == era_ || pwrite(file_.get(), &era, sizeof era, kEraOffset) == sizeof era)) {
    era_ = era;
    return true;
  }
  set_lock(file_, kFirstDeviceByte + era, F_UNLCK);
  return false;
}

void DeviceLock::check() const {
  if (era_of(file_) != era_)
    throw Disturbed("the device was taken over while the worker was frozen");
}

}  // namespace kerntune
