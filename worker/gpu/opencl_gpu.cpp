// An OpenCL device, with one in-order queue.
#include <fmt/format.h>

#include <chrono>
#include <map>
#include <thread>

#include "worker/gpu/opencl_context.h"

namespace kerntune {
namespace opencl {
namespace {

// What buffers and modules share with their device.
struct Queue {
  explicit Queue(const Context& context)
      : api(context.api()),
        handle(create(api.clCreateCommandQueue, api.clReleaseCommandQueue, context.get(),
                      context.device(), CL_QUEUE_PROFILING_ENABLE)) {}
  cl_command_queue get() const { return handle.get(); }

  const Api& api;
  Owned<cl_command_queue> handle;
  bool timing = false;
  std::vector<Owned<cl_event>> timed;  // The launches since the timer was started.
};

// Kernels get a sub-buffer that starts after the first margin.
class OpenClBuffer : public GpuBuffer {
 public:
  OpenClBuffer(const Context& context, const Queue& queue, int64_t bytes, int64_t margin)
      : api_(queue.api),
        queue_(queue.get()),
        margin_(margin),
        whole_(create(api_.clCreateBuffer, api_.clReleaseMemObject, context.get(),
                      CL_MEM_READ_WRITE, bytes + 2 * margin, nullptr)),
        inner_(nullptr, nullptr) {
    if (margin == 0) return;
    // It includes the second margin, and so is never empty.
    const cl_buffer_region region{static_cast<size_t>(margin), static_cast<size_t>(bytes + margin)};
    inner_ = create(api_.clCreateSubBuffer, api_.clReleaseMemObject, whole_.get(),
                    CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region);
  }

  cl_mem argument() const { return inner_ ? inner_.get() : whole_.get(); }

  void write(int64_t offset, std::span<const std::byte> bytes) override {
    call(api_.clEnqueueWriteBuffer, queue_, whole_.get(), CL_TRUE, margin_ + offset, bytes.size(),
         bytes.data(), 0, nullptr, nullptr);
  }
  void read(int64_t offset, std::span<std::byte> bytes) override {
    call(api_.clEnqueueReadBuffer, queue_, whole_.get(), CL_TRUE, margin_ + offset, bytes.size(),
         bytes.data(), 0, nullptr, nullptr);
  }
  void fill(int64_t bytes, std::byte value) override {
    call(api_.clEnqueueFillBuffer, queue_, whole_.get(), &value, 1, margin_, bytes, 0, nullptr,
         nullptr);
  }
  void repeat(int64_t offset, int64_t bytes) override {
    call(api_.clEnqueueCopyBuffer, queue_, whole_.get(), whole_.get(), margin_, margin_ + offset,
         bytes, 0, nullptr, nullptr);
  }

 private:
  const Api& api_;
  cl_command_queue queue_;
  int64_t margin_;
  Owned<cl_mem> whole_;
  Owned<cl_mem> inner_;
};

class OpenClModule : public GpuModule {
 public:
  OpenClModule(Queue& queue, Owned<cl_program> program)
      : api_(queue.api), queue_(queue), program_(std::move(program)) {}

  void prepare(const GpuLaunch& launch) override {
    if (kernels_.contains(launch.function)) return;
    kernels_.emplace(launch.function, create(api_.clCreateKernel, api_.clReleaseKernel,
                                             program_.get(), launch.function.c_str()));
  }

  void call(const GpuLaunch& launch, const std::array<GridAxis, 3>& axes,
            std::span<const GpuParameter> parameters) override {
    using opencl::call;
    cl_kernel kernel = kernels_.at(launch.function).get();
    for (cl_uint position = 0; const auto& [buffer, value, local_bytes] : parameters) {
      if (buffer != nullptr) {
        cl_mem memory = static_cast<const OpenClBuffer*>(buffer)->argument();
        call(api_.clSetKernelArg, kernel, position++, sizeof(cl_mem), &memory);
      } else {
        const cl_int code =
            api_.clSetKernelArg.address(kernel, position, value.size() + local_bytes, value.data());
        if (code == CL_INVALID_ARG_SIZE) {
          throw GpuError(
              GpuError::Cause::launch,
              fmt::format("its argument {} is not a scalar of {} bytes", position, value.size()));
        }
        check(api_.clSetKernelArg.name, code);
        ++position;
      }
    }
    std::vector<size_t> local;
    std::vector<size_t> global;
    for (const GridAxis& axis : axes) {
      local.push_back(axis.threads);
      global.push_back(axis.blocks * axis.threads);
    }
    cl_event event = nullptr;
    call(api_.clEnqueueNDRangeKernel, queue_.get(), kernel, std::max<size_t>(1, launch.grid.size()),
         nullptr, global.data(), local.data(), 0, nullptr, queue_.timing ? &event : nullptr);
    if (queue_.timing) queue_.timed.emplace_back(event, api_.clReleaseEvent.address);
  }

 private:
  const Api& api_;
  Queue& queue_;
  Owned<cl_program> program_;
  std::map<std::string, Owned<cl_kernel>> kernels_;
};

class OpenClGpu : public Gpu {
 public:
  explicit OpenClGpu(const DeviceChoice& choice)
      : context_(choice),
        api_(context_.api()),
        queue_(context_),
        on_host_(choice.on_host()),
        type_(value_of<cl_device_type>(api_.clGetDeviceInfo, context_.device(), CL_DEVICE_TYPE)) {}

  std::unique_ptr<GpuBuffer> allocate(int64_t bytes, int64_t margin) override {
    return std::make_unique<OpenClBuffer>(context_, queue_, bytes, margin);
  }
  std::unique_ptr<GpuModule> load(const std::string& binary) override {
    return std::make_unique<OpenClModule>(queue_, context_.load(binary));
  }
  std::unique_ptr<GpuModule> build(const std::string& source, const OwnCode& own) override {
    return std::make_unique<OpenClModule>(queue_, context_.build(source, own));
  }

  void finish() override { call(api_.clFinish, queue_.get()); }

  void start_timer() override {
    queue_.timed.clear();
    queue_.timing = true;
  }
  void stop_timer() override {
    queue_.timing = false;
    call(api_.clFlush, queue_.get());
  }

  double read_timer() override {
    if (queue_.timed.empty()) return 0;
    cl_event last = queue_.timed.back().get();
    // Spinning would take a core from a kernel on the host.
    while (!on_host_ && status_of(last) > CL_COMPLETE) std::this_thread::yield();
    call(api_.clWaitForEvents, 1, &last);
    for (const Owned<cl_event>& event : queue_.timed) check("the kernel", status_of(event.get()));
    const auto time_of = [&](cl_event event, cl_profiling_info which) {
      return value_of<cl_ulong>(api_.clGetEventProfilingInfo, event, which);
    };
    const cl_ulong start = time_of(queue_.timed.front().get(), CL_PROFILING_COMMAND_START);
    const cl_ulong end = time_of(last, CL_PROFILING_COMMAND_END);
    if (end < start) throw GpuError(GpuError::Cause::machine, "the device's clock ran backwards");
    return static_cast<double>(end - start) * 1e-9;
  }

  bool compiles_on_launch() const override { return (type_ & CL_DEVICE_TYPE_CPU) != 0; }

  void await_start() override {
    while (!queue_.timed.empty() && status_of(queue_.timed.front().get()) > CL_RUNNING) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  // It counts down to CL_COMPLETE, and is negative after a failure.
  cl_int status_of(cl_event event) const {
    return value_of<cl_int>(api_.clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
  }

  Context context_;
  const Api& api_;
  Queue queue_;
  bool on_host_;
  cl_device_type type_;
};

}  // namespace
}  // namespace opencl

std::unique_ptr<Gpu> open_opencl(const DeviceChoice& choice) {
  return std::make_unique<opencl::OpenClGpu>(choice);
}

}  // namespace kerntune
