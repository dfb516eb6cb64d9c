#include "worker/runner/gpu_services.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/base/interval.h"
#include "worker/gpu/service_kernels.h"

namespace kerntune::runner {
namespace {

constexpr int64_t kWordBytes = 8;
constexpr int kBlockThreads = 128;
constexpr int64_t kItemsPerThread = 32;
constexpr int64_t kBlocksPerComputeUnit = 8;

// Caches do not evict strictly the oldest line, so a flush reads several times their size.
constexpr int64_t kFlushFactor = 4;
// OpenCL does not tell the size of a GPU's last cache reliably, and a CPU may report its socket's.
constexpr int64_t kBlindFlushBytes = 256 << 20;

// A step is one dependent multiply-add, so this is about 10 us: twice what a launch costs the host.
constexpr uint64_t kDelayStepsPerCommand = 4096;

// Repeats an element's bits across a word.
uint64_t in_each_element(uint64_t bits, int element_bytes) {
  for (int width = 8 * element_bytes; width < 64; width *= 2) bits |= bits << width;
  return bits;
}

}  // namespace

GpuModule& GpuServices::module() {
  if (module_) return *module_;
  module_ = gpu_.build(
      std::string(driver_of(choice_.kind).service_heading) + std::string(kServiceKernels), {});
  for (const char* function : {"kt_digest", "kt_find", "kt_gather", "kt_delay"}) {
    module_->prepare({function});
  }
  return *module_;
}

GpuBuffer& GpuServices::reserve(Staging& staging, int64_t bytes) {
  if (bytes > staging.bytes) staging = {gpu_.allocate(bytes, 0), bytes};
  return *staging.buffer;
}

GpuLaunch GpuServices::sweep(const char* function, int64_t items) const {
  const int threads = std::min(kBlockThreads, choice_.limits.block_threads);
  const int64_t most = kBlocksPerComputeUnit * std::max(choice_.limits.compute_units, 1);
  return {function, std::clamp<int64_t>(items / (threads * kItemsPerThread), 1, most), threads};
}

std::vector<std::byte> GpuServices::digest(GpuBuffer& data, int64_t bytes) {
  const int64_t words = ceil_div(bytes, kWordBytes);
  const GpuLaunch launch = sweep("kt_digest", words);
  std::vector<std::byte> digests(launch.blocks * launch.threads * kWordBytes);
  GpuBuffer& answer = reserve(answer_, std::ssize(digests));
  module().launch(launch, std::array{&data, &answer}, std::array{static_cast<uint64_t>(words)});
  answer.read(0, digests);
  return digests;
}

void GpuServices::find(GpuBuffer& data, int64_t bytes, int element_bytes, SuspectBits bits) {
  const int64_t words = ceil_div(bytes, kWordBytes);
  const uint64_t lows = in_each_element(1, element_bytes);
  module().launch(
      sweep("kt_find", words), std::array{&data, &reserve(answer_, kWordBytes)},
      std::array{static_cast<uint64_t>(words), in_each_element(bits.mask, element_bytes),
                 in_each_element(bits.value, element_bytes), lows,
                 lows << (8 * element_bytes - 1)});
}

bool GpuServices::has_suspects(GpuBuffer& output, DType type, int64_t bytes) {
  GpuBuffer& answer = reserve(answer_, kWordBytes);
  answer.fill(kWordBytes, std::byte{0});
  find(output, bytes, bytes_of(type), suspect_bits(type));
  uint64_t found = 0;
  answer.read(0, std::as_writable_bytes(std::span(&found, 1)));
  return found != 0;
}

Observed GpuServices::gather(GpuBuffer& output, DType type, std::span<const int64_t> offsets) {
  const uint64_t size = bytes_of(type);
  Observed observed{{offsets.begin(), offsets.end()},
                    std::vector<std::byte>(offsets.size() * size)};
  if (offsets.empty()) return observed;
  GpuBuffer& request = reserve(request_, static_cast<int64_t>(offsets.size_bytes()));
  GpuBuffer& answer = reserve(answer_, std::ssize(observed.elements));
  request.write(0, std::as_bytes(offsets));
  // Scattered reads are slow, so each thread gets few.
  module().launch(sweep("kt_gather", std::ssize(offsets) * kItemsPerThread),
                  std::array{&output, &request, &answer},
                  std::array{uint64_t{offsets.size()}, size});
  answer.read(0, observed.elements);
  return observed;
}

int64_t GpuServices::flush_bytes() const {
  const int64_t bytes = round_up(kFlushFactor * choice_.limits.l2_bytes, kWordBytes);
  if (driver_of(choice_.kind).reports_last_cache) return bytes;
  return choice_.on_host() ? std::min(bytes, kBlindFlushBytes) : kBlindFlushBytes;
}

void GpuServices::prepare_for_timing() {
  if (!std::exchange(has_delayed_, true)) delay(1);
}

void GpuServices::flush_cache() {
  if (!filler_) {
    filler_ = gpu_.allocate(flush_bytes(), 0);
    filler_->fill(flush_bytes(), std::byte{0x5a});
  }
  find(*filler_, flush_bytes(), kWordBytes, {.mask = ~uint64_t{0}, .value = 0});
}

void GpuServices::delay(int commands) {
  module().launch({"kt_delay"}, std::array{&reserve(answer_, kWordBytes)},
                  std::array{commands * kDelayStepsPerCommand, uint64_t{1}});
}

}  // namespace kerntune::runner
