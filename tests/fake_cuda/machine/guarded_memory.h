#pragma once

#include <cstddef>

namespace fake_cuda {

// Memory that ends, as nearly as its alignment allows, at addresses that fault. More lie before its
// first page. The slack between it and them is filled with poison.
class GuardedMemory {
 public:
  // A NaN in every floating-point type.
  static constexpr unsigned char kPoison = 0xff;

  // Throws std::bad_alloc.
  GuardedMemory(size_t size, size_t alignment, size_t guard_bytes = size_t{64} << 20);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  unsigned char* data() const { return data_; }
  size_t size() const { return size_; }
  bool holds(const void* start, size_t bytes) const;
  bool slack_was_written() const;

 private:
  size_t size_;
  size_t guard_bytes_;
  size_t open_bytes_;
  unsigned char* open_;  // The pages between the guards.
  unsigned char* data_;
};

}  // namespace fake_cuda
