#include "worker/runner/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>

#include "tuner/base/error.h"
#include "tuner/base/interval.h"

namespace kerntune::runner {
namespace {

// Wide enough that an access some rows out of range still lands in it.
constexpr int64_t kGuardBytes = 16 << 20;

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

// It varies with the address, so that no stray copy or arithmetic leaves it as it was.
std::byte canary_at(const std::byte& place) {
  return static_cast<std::byte>(reinterpret_cast<uintptr_t>(&place) * 0x9e3779b97f4a7c15 >> 56);
}

[[noreturn]] void fail(int64_t bytes) {
  throw Error("cannot allocate " + std::to_string(bytes) + " bytes: " + std::strerror(errno));
}

}  // namespace

GuardedBuffer::GuardedBuffer(int64_t capacity) : capacity_(capacity) {
  const size_t length = round_up(capacity + 64, page_bytes()) + 2 * kGuardBytes;
  void* start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(capacity);
  mapping_ = {static_cast<std::byte*>(start), length};
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

std::byte* GuardedBuffer::first_page() const { return mapping_.data() + kGuardBytes; }

std::span<std::byte> GuardedBuffer::after() const {
  return {data_.data() + data_.size(), first_page() + open_bytes_};
}

void GuardedBuffer::place(int64_t bytes, int element_bytes, Placement placement) {
  int64_t reach = bytes;  // From the data's start to the end of its last page.
  if (placement == Placement::at_start) reach = round_up(bytes, page_bytes());
  if (placement == Placement::at_end) reach = round_up(bytes, 64);
  if (placement == Placement::misaligned && bytes % 16 == 0) reach += element_bytes;

  const int64_t wanted = round_up(reach, page_bytes());
  if (wanted < open_bytes_) mprotect(first_page() + wanted, open_bytes_ - wanted, PROT_NONE);
  if (wanted > open_bytes_) {
    std::byte* more = first_page() + open_bytes_;
    if (mprotect(more, wanted - open_bytes_, PROT_READ | PROT_WRITE) != 0) fail(bytes);
    // Faster than a fault for each page. Older kernels refuse, and fault instead.
    madvise(more, wanted - open_bytes_, MADV_POPULATE_WRITE);
  }
  open_bytes_ = wanted;
  data_ = {first_page() + wanted - reach, static_cast<size_t>(bytes)};
  for (const auto margin : {before(), after()}) {
    for (std::byte& place : margin) place = canary_at(place);
  }
}

void GuardedBuffer::seal() {
  for (const auto margin : {before(), after()}) std::ranges::fill(margin, std::byte{0xff});
  if (mprotect(first_page(), open_bytes_, PROT_READ) != 0) fail(open_bytes_);
}

void GuardedBuffer::unseal() {
  if (mprotect(first_page(), open_bytes_, PROT_READ | PROT_WRITE) != 0) fail(open_bytes_);
}

bool GuardedBuffer::canaries_intact() const {
  const auto intact = [](const std::byte& place) { return place == canary_at(place); };
  return std::ranges::all_of(before(), intact) && std::ranges::all_of(after(), intact);
}

bool GuardedBuffer::is_near(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_.data()) <
         mapping_.size();
}

}  // namespace kerntune::runner
