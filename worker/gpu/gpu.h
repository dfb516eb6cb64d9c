// What the runner needs of CUDA or OpenCL. Everything above this interface is common to both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/render/program.h"
#include "tuner/target/target.h"

namespace kerntune {

// A call to a driver failed.
class GpuError : public Error {
 public:
  // What the driver's code suggests. Only the caller knows whether a candidate was at work.
  enum class Cause : uint8_t { machine, out_of_memory, source, launch, address, timeout };

  GpuError(Cause cause, const std::string& message) : Error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

// What a driver says of a device.
struct GpuDescription {
  int index = 0;
  std::string identity;  // As in LocalDevice.
  std::string model;
  std::string compiler;
  std::string driver;
  int capability = 0;           // For CUDA: 90.
  bool exact_division = false;  // For OpenCL: whether f32 `/` and sqrt can round correctly.
  DeviceLimits limits;          // 0 where the driver does not say.
  std::string compiler_path{};  // For CUDA: NVRTC's library.

  auto fields() {
    return std::tie(index, identity, model, compiler, driver, capability, exact_division, limits,
                    compiler_path);
  }
};

struct GpuSurvey {
  std::vector<GpuDescription> devices;
  std::vector<std::string> notes;  // Why devices are left out.
  auto fields() { return std::tie(devices, notes); }
};

// The identity of the CPU, and of any OpenCL device that runs on it.
inline constexpr const char* kHostIdentity = "cpu";
// The identity of a GPU. It is the same through CUDA and OpenCL.
std::string identity_of(std::span<const unsigned char> uuid);

// Which device a runner is to use, and how to compile for it.
struct DeviceChoice {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;
  std::string identity = kHostIdentity;
  std::vector<std::string> flags;
  DeviceLimits limits;

  bool on_host() const { return identity == kHostIdentity; }
  bool operator==(const DeviceChoice&) const = default;
  auto fields() { return std::tie(kind, index, identity, flags, limits); }
};

// Device memory. Offsets count from where a kernel's pointer points, and may reach into the margins
// on either side.
class GpuBuffer {
 public:
  virtual ~GpuBuffer() = default;

  // When these return, they are done with the host's bytes.
  virtual void write(int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(int64_t offset, std::span<std::byte> bytes) = 0;

  virtual void fill(int64_t bytes, std::byte value) = 0;
  // Copies the first `bytes` to `offset`, which is at least that far in.
  virtual void repeat(int64_t offset, int64_t bytes) = 0;
};

// What a function is called with: a buffer, a value, or else so much of OpenCL's local memory.
struct GpuParameter {
  const GpuBuffer* buffer = nullptr;
  std::span<const std::byte> value{};
  size_t local_bytes = 0;
};

// How a user's own source is built. All is empty for generated code.
struct OwnCode {
  std::string function;                  // As the source names it.
  std::vector<std::string> flags;        // In place of the target's.
  std::vector<int64_t> parameter_bytes;  // Of what it will be called with.

  bool empty() const { return function.empty(); }
  auto fields() { return std::tie(function, flags, parameter_bytes); }
};

// Loaded code.
class GpuModule {
 public:
  virtual ~GpuModule() = default;

  // Comes once before a function is launched in that way.
  virtual void prepare(const GpuLaunch& launch) = 0;
  virtual void call(const GpuLaunch& launch, const std::array<GridAxis, 3>& axes,
                    std::span<const GpuParameter> parameters) = 0;
  // Copies a buffer to the start of a global variable. Only CUDA has those.
  virtual void set_symbol(const std::string& /*name*/, const GpuBuffer& /*from*/,
                          int64_t /*bytes*/) {}

  // For generated code, whose parameters are the buffers and then the numbers.
  void launch(const GpuLaunch& launch, std::span<GpuBuffer* const> buffers,
              std::span<const uint64_t> numbers);
};

// One device, with one queue that runs its commands in order. It must outlive its buffers and
// modules. Calls throw GpuError, and may report the fault of an earlier launch. Not thread-safe.
class Gpu {
 public:
  virtual ~Gpu() = default;

  // `margin` is 0 or a multiple of 4096.
  virtual std::unique_ptr<GpuBuffer> allocate(int64_t bytes, int64_t margin) = 0;
  // Takes what a GpuCompiler made.
  virtual std::unique_ptr<GpuModule> load(const std::string& binary) = 0;
  virtual std::unique_ptr<GpuModule> build(const std::string& source, const OwnCode& own) = 0;

  // Waits for all commands.
  virtual void finish() = 0;

  // The launches between these two are timed by the device. Neither waits.
  virtual void start_timer() = 0;
  virtual void stop_timer() = 0;
  // Waits for them and gives their seconds. For a device apart from the host it waits by spinning,
  // so that the process's CPU time is a lower bound on how long they have been running.
  virtual double read_timer() = 0;

  // Whether a function's first launch finishes compiling it, as on PoCL.
  virtual bool compiles_on_launch() const { return false; }
  // If so: waits until the timed launches have begun to run.
  virtual void await_start() {}
};

struct GpuBinary {
  std::string code;  // Empty if the source did not compile.
  std::string log;
  int64_t spill_bytes = 0;
  std::string function{};  // The name that the binary gives to OwnCode::function.
  auto fields() { return std::tie(code, log, spill_bytes, function); }
};
// Throws Error for a failure that is not the source's fault.
using GpuCompiler = std::function<GpuBinary(const std::string& source, const OwnCode& own)>;

// How the runner reaches one kind of GPU. The functions load a driver into the process, so only the
// runner calls them. They throw Error.
struct GpuDriver {
  DeviceKind kind;
  GpuSurvey (*survey)();
  std::unique_ptr<Gpu> (*open)(const DeviceChoice& choice);
  GpuCompiler (*compiler)(const DeviceChoice& choice);
  std::string_view service_heading;  // What kServiceKernels needs before it.
  bool reports_last_cache;           // Whether `l2_bytes` can be trusted.
};
const GpuDriver& driver_of(DeviceKind kind);

GpuSurvey survey_cuda();
GpuSurvey survey_opencl();
std::unique_ptr<Gpu> open_cuda(const DeviceChoice& choice);
std::unique_ptr<Gpu> open_opencl(const DeviceChoice& choice);
GpuCompiler cuda_compiler(const DeviceChoice& choice);
GpuCompiler opencl_compiler(const DeviceChoice& choice);

}  // namespace kerntune
