#pragma once

#include <memory>

#include "worker/check/test_data.h"
#include "worker/gpu/gpu.h"

namespace kerntune::runner {

// One plain allocation on a device, with a guard zone at each end. Calls throw GpuError.
class GuardedGpuBuffer {
 public:
  // An input's guards hold NaN, which spoils any result that they reach. Others hold canaries.
  GuardedGpuBuffer(Gpu& gpu, int64_t bytes, bool input);

  GpuBuffer& memory() const { return *memory_; }
  int64_t bytes() const { return bytes_; }

  // Sends only the data's cycle, which the device then repeats.
  void assign(const TestData& data);
  bool guards_intact() const;

 private:
  std::unique_ptr<GpuBuffer> memory_;
  int64_t bytes_;
  std::span<const std::byte> guard_;
};

}  // namespace kerntune::runner
