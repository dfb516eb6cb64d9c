#include "tests/fake_cuda/machine/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <new>

namespace fake_cuda {
namespace {

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

GuardedMemory::GuardedMemory(size_t size, size_t alignment, size_t guard_bytes)
    : size_(size), guard_bytes_(guard_bytes), open_bytes_(round_up(size, getpagesize())) {
  const size_t total = open_bytes_ + 2 * guard_bytes;
  void* mapping =
      mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  open_ = static_cast<unsigned char*>(mapping) + guard_bytes;
  if (mprotect(open_, open_bytes_, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping, total);
    throw std::bad_alloc();
  }
  data_ = open_ + open_bytes_ - round_up(size, alignment);
  std::fill(open_, data_, kPoison);
  std::fill(data_ + size, open_ + open_bytes_, kPoison);
}

GuardedMemory::~GuardedMemory() { munmap(open_ - guard_bytes_, open_bytes_ + 2 * guard_bytes_); }

bool GuardedMemory::holds(const void* start, size_t bytes) const {
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(data_);
  return offset <= size_ && bytes <= size_ - offset;
}

bool GuardedMemory::slack_was_written() const {
  const auto written = [](unsigned char byte) { return byte != kPoison; };
  return std::any_of(open_, data_, written) ||
         std::any_of(data_ + size_, open_ + open_bytes_, written);
}

}  // namespace fake_cuda
