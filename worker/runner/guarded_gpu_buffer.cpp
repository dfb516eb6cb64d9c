#include "worker/runner/guarded_gpu_buffer.h"

#include <algorithm>
#include <cstring>

#include "tuner/base/random.h"

namespace kerntune::runner {
namespace {

// Guards are read back after every check, so they are narrower than a CPU's.
constexpr int64_t kGpuGuardBytes = 64 << 10;

std::span<const std::byte> guard_pattern(bool input) {
  static const std::vector<std::byte> nans(kGpuGuardBytes, std::byte{0xff});
  // They vary, so that no stray copy or arithmetic leaves them as they were. In no type do they
  // make zero, poison or NaN.
  static const std::vector<std::byte> canaries = [] {
    std::vector<std::byte> bytes(kGpuGuardBytes);
    Random random(1);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.between(1, 0x3f));
    return bytes;
  }();
  return input ? nans : canaries;
}

}  // namespace

GuardedGpuBuffer::GuardedGpuBuffer(Gpu& gpu, int64_t bytes, bool input)
    : memory_(gpu.allocate(bytes, kGpuGuardBytes)), bytes_(bytes), guard_(guard_pattern(input)) {
  for (const int64_t offset : {-kGpuGuardBytes, bytes_}) memory_->write(offset, guard_);
}

void GuardedGpuBuffer::assign(const TestData& data) {
  memory_->write(0, data.cycle);
  for (int64_t done = std::ssize(data.cycle); done < bytes_; done *= 2) {
    memory_->repeat(done, std::min(done, bytes_ - done));
  }
  const int size = bytes_of(data.type);
  memory_->write(0, std::span(data.ends).first(size));
  memory_->write(bytes_ - size, std::span(data.ends).last(size));
}

bool GuardedGpuBuffer::guards_intact() const {
  std::vector<std::byte> found(kGpuGuardBytes);
  return std::ranges::all_of(std::array{-kGpuGuardBytes, bytes_}, [&](int64_t offset) {
    memory_->read(offset, found);
    return std::memcmp(found.data(), guard_.data(), found.size()) == 0;
  });
}

}  // namespace kerntune::runner
