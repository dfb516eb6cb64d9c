// A CUDA device. All work goes to the legacy default stream, which also orders the plain copies.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <map>
#include <thread>
#include <utility>

#include "worker/gpu/cuda_driver.h"

namespace kerntune {
namespace cuda {
namespace {

// A launch may ask for this much shared memory without the function's consent.
constexpr int64_t kDefaultSharedBytes = 48 << 10;
constexpr std::chrono::seconds kContextPatience{10};

class CudaBuffer : public GpuBuffer {
 public:
  CudaBuffer(Driver& driver, int64_t bytes, int64_t margin) : driver_(driver), margin_(margin) {
    driver.call(driver.mem_alloc, &allocation_, bytes + 2 * margin);
  }
  ~CudaBuffer() override { driver_.release(driver_.mem_free, allocation_); }

  Address at(int64_t offset) const { return allocation_ + (margin_ + offset); }

  void write(int64_t offset, std::span<const std::byte> bytes) override {
    driver_.call(driver_.memcpy_to_device, at(offset), bytes.data(), bytes.size());
  }
  void read(int64_t offset, std::span<std::byte> bytes) override {
    driver_.call(driver_.memcpy_to_host, bytes.data(), at(offset), bytes.size());
  }
  void fill(int64_t bytes, std::byte value) override {
    driver_.call(driver_.memset, at(0), static_cast<unsigned char>(value), bytes);
  }
  void repeat(int64_t offset, int64_t bytes) override {
    driver_.call(driver_.memcpy_on_device, at(offset), at(0), bytes);
  }

 private:
  Driver& driver_;
  int64_t margin_;
  Address allocation_ = 0;
};

class CudaModule : public GpuModule {
 public:
  CudaModule(Driver& driver, std::string cubin) : driver_(driver), cubin_(std::move(cubin)) {
    driver.call(driver.module_load_data, &module_, cubin_.data());
  }
  ~CudaModule() override { driver_.release(driver_.module_unload, module_); }

  void prepare(const GpuLaunch& launch) override {
    if (launch.shared_bytes > INT_MAX) {
      throw GpuError(GpuError::Cause::launch, "its shared memory is too large");
    }
    Entry& entry = entries_[launch.function];
    driver_.call(driver_.module_get_function, &entry.function, module_, launch.function.c_str());
    if (launch.shared_bytes <= entry.shared_bytes) return;
    driver_.call(driver_.function_set_attribute, entry.function,
                 FunctionAttribute::max_dynamic_shared_size_bytes,
                 static_cast<int>(launch.shared_bytes));
    entry.shared_bytes = launch.shared_bytes;
  }

  void set_symbol(const std::string& name, const GpuBuffer& from, int64_t bytes) override {
    Address address = 0;
    size_t room = 0;
    const Result result = driver_.module_get_global.address(&address, &room, module_, name.c_str());
    if (result == Result::not_found || (result == Result::success && std::cmp_less(room, bytes))) {
      throw GpuError(
          GpuError::Cause::source,
          fmt::format("it has no __constant__ or __device__ variable {} of {} bytes or more", name,
                      bytes));
    }
    driver_.check(driver_.module_get_global.name, result);
    driver_.call(driver_.memcpy_on_device, address, static_cast<const CudaBuffer&>(from).at(0),
                 bytes);
  }

  void call(const GpuLaunch& launch, const std::array<GridAxis, 3>& axes,
            std::span<const GpuParameter> given) override {
    std::vector<Address> addresses(given.size());
    std::vector<void*> parameters(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      const auto* buffer = static_cast<const CudaBuffer*>(given[i].buffer);
      if (buffer != nullptr) addresses[i] = buffer->at(0);
      parameters[i] = buffer != nullptr ? static_cast<void*>(&addresses[i])
                                        : const_cast<std::byte*>(given[i].value.data());
    }
    const auto [x, y, z] = axes;
    if (std::max({x.blocks, y.blocks, z.blocks}) > INT_MAX) {
      throw GpuError(GpuError::Cause::launch, "the grid is too large");
    }
    driver_.call(driver_.launch_kernel, entries_.at(launch.function).function, x.blocks, y.blocks,
                 z.blocks, x.threads, y.threads, z.threads, launch.shared_bytes, nullptr,
                 parameters.data(), nullptr);
  }

 private:
  struct Entry {
    Function function = nullptr;
    int64_t shared_bytes = kDefaultSharedBytes;  // The most that a launch may ask for.
  };

  Driver& driver_;
  std::string cubin_;  // Kept, since the driver loads functions lazily.
  Module module_ = nullptr;
  std::map<std::string, Entry> entries_;
};

// The context and the events last as long as the process, which ends after any fault.
class CudaGpu : public Gpu {
 public:
  explicit CudaGpu(DeviceChoice choice) : choice_(std::move(choice)) {
    driver_.call(driver_.init, 0);
    const std::vector<Device> devices = driver_.devices();
    const auto device = std::ranges::find(devices, choice_.identity,
                                          [&](Device each) { return driver_.identity(each); });
    if (device == devices.end()) {
      throw Error(
          fmt::format("cuda:{} ({}) is no longer visible", choice_.index, choice_.identity));
    }
    driver_.call(driver_.context_set_current, await_context(*device));
    driver_.call(driver_.event_create, &start_, 0);
    driver_.call(driver_.event_create, &stop_, 0);
  }

  std::unique_ptr<GpuBuffer> allocate(int64_t bytes, int64_t margin) override {
    return std::make_unique<CudaBuffer>(driver_, bytes, margin);
  }

  std::unique_ptr<GpuModule> load(const std::string& binary) override {
    return std::make_unique<CudaModule>(driver_, binary);
  }

  std::unique_ptr<GpuModule> build(const std::string& source, const OwnCode& own) override {
    const CudaBinary binary = driver_.matching_nvrtc().compile(source, choice_.flags, own);
    if (!binary.ok()) throw GpuError(GpuError::Cause::source, binary.log);
    return load(binary.cubin);
  }

  void finish() override {
    driver_.check_releases();
    driver_.call(driver_.stream_synchronize, nullptr);
  }

  void start_timer() override { driver_.call(driver_.event_record, start_, nullptr); }
  void stop_timer() override { driver_.call(driver_.event_record, stop_, nullptr); }

  double read_timer() override {
    Result result = Result::not_ready;
    while ((result = driver_.event_query.address(stop_)) == Result::not_ready) {
      std::this_thread::yield();
    }
    driver_.check("the kernel", result);
    driver_.call(driver_.stream_synchronize, nullptr);
    float milliseconds = 0;
    driver_.call(driver_.event_elapsed_time, &milliseconds, start_, stop_);
    return milliseconds * 1e-3;
  }

 private:
  // In exclusive-process mode, a worker that has just gone idle may still have the one context.
  Context await_context(Device device) const {
    const auto deadline = std::chrono::steady_clock::now() + kContextPatience;
    Context context = nullptr;
    Result result = Result::success;
    while ((result = driver_.primary_context_retain.address(&context, device)) ==
           Result::device_unavailable) {
      if (std::chrono::steady_clock::now() > deadline) {
        throw Error(fmt::format(
            "cuda:{} is unavailable. In exclusive-process mode, another program may be using it.",
            choice_.index));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    driver_.check(driver_.primary_context_retain.name, result);
    return context;
  }

  DeviceChoice choice_;
  Driver driver_;
  Event start_ = nullptr;
  Event stop_ = nullptr;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Gpu> open_cuda(const DeviceChoice& choice) {
  return std::make_unique<cuda::CudaGpu>(choice);
}

}  // namespace kerntune
