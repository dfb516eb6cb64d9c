#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kerntune::runner {

enum class Placement : uint8_t {
  at_start,    // On a page boundary, so that reading before it faults.
  at_end,      // 64-byte aligned, and as near to the guard behind it as that allows.
  misaligned,  // Aligned to less than 16 bytes, and at most one element from the guard behind it.
};

// Memory between two inaccessible regions. What the data leaves of its pages holds canaries.
class GuardedBuffer {
 public:
  // Throws Error if there is no memory.
  explicit GuardedBuffer(int64_t capacity);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  int64_t capacity() const { return capacity_; }
  std::span<std::byte> data() const { return data_; }

  // Moves the data, whose contents are then undefined, and renews guards and canaries.
  void place(int64_t bytes, int element_bytes, Placement placement);
  // Makes the data read-only, with NaN around it.
  void seal();
  void unseal();

  bool canaries_intact() const;
  // Whether the address is in the data or its guards. Async-signal-safe.
  bool is_near(const void* address) const;

 private:
  std::byte* first_page() const;
  std::span<std::byte> before() const { return {first_page(), data_.data()}; }
  std::span<std::byte> after() const;

  int64_t capacity_;
  std::span<std::byte> mapping_;
  int64_t open_bytes_ = 0;  // Accessible, from the first page on.
  std::span<std::byte> data_;
};

}  // namespace kerntune::runner
