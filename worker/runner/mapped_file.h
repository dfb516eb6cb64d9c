#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "tuner/base/error.h"

namespace kerntune::runner {

// The start of a file, to read. It is empty for a negative descriptor.
class MappedFile {
 public:
  MappedFile(int descriptor, size_t size) {
    if (descriptor < 0) return;
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED)
      throw Error(std::string("cannot map test data: ") + std::strerror(errno));
    owner_.reset(start, [size](void* mapped) { munmap(mapped, size); });
    bytes_ = {static_cast<const std::byte*>(start), size};
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> owner_;
  std::span<const std::byte> bytes_;
};

}  // namespace kerntune::runner
