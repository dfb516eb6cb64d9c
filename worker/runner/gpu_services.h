#pragma once

#include <memory>
#include <span>

#include "worker/check/output_scan.h"
#include "worker/gpu/gpu.h"

namespace kerntune::runner {

// Work on a device that spares the trip to the host. Its code and memory are set up on first use.
// Buffers are read in whole 8-byte words, so they need a margin. Calls throw GpuError.
class GpuServices {
 public:
  // `gpu` must outlive this object.
  GpuServices(Gpu& gpu, DeviceChoice choice) : gpu_(gpu), choice_(std::move(choice)) {}

  // Far shorter than the data, and all but sure to change with it.
  std::vector<std::byte> digest(GpuBuffer& data, int64_t bytes);
  // Whether scan_output() might find something.
  bool has_suspects(GpuBuffer& output, DType type, int64_t bytes);
  Observed gather(GpuBuffer& output, DType type, std::span<const int64_t> offsets);

  // Fills the last-level cache with other data. It only reads, so that the next kernel need not
  // write dirty lines back.
  void flush_cache();
  // Keeps the device busy, without touching memory, while the host queues so many commands.
  void delay(int commands);
  // Does the set-up for delay() now, so that it does not count against a candidate's limits.
  void prepare_for_timing();

 private:
  struct Staging {
    std::unique_ptr<GpuBuffer> buffer;
    int64_t bytes = 0;
  };

  GpuBuffer& reserve(Staging& staging, int64_t bytes);
  GpuModule& module();
  // A launch that covers `items` with KT_FOR_EACH.
  GpuLaunch sweep(const char* function, int64_t items) const;
  void find(GpuBuffer& data, int64_t bytes, int element_bytes, SuspectBits bits);
  int64_t flush_bytes() const;

  Gpu& gpu_;
  DeviceChoice choice_;
  std::unique_ptr<GpuModule> module_;
  Staging request_;
  Staging answer_;
  std::unique_ptr<GpuBuffer> filler_;
  bool has_delayed_ = false;
};

}  // namespace kerntune::runner
