// Turns generated programs into checked measurements on one device.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/render/program.h"
#include "tuner/search/measurement.h"
#include "tuner/target/target.h"
#include "tuner/tunable/tunable.h"
#include "worker/check/test_data.h"
#include "worker/device/data_files.h"
#include "worker/device/sandbox.h"

namespace kerntune {

struct MeasureOptions {
  using Duration = std::chrono::duration<double>;

  // Only check results: nothing is timed and the device is not locked.
  bool check_only = false;
  // Lock it even so, lest the checks disturb another process's timing.
  bool takes_turn = false;
  // The best time so far, or 0. A candidate several times slower is stopped as `too_slow`.
  double best_ms = 0;
  // The baseline. A candidate that beats the best may be served with no race, so its whole output
  // is first compared with this one's.
  std::optional<Program> reference;
  // The candidates are ordinary ones of a search, so the back end may drop one unrun that is sure
  // to be slow: a CUDA candidate that spills registers is `too_slow`.
  bool may_skip = false;
  // Even a slow candidate's time is wanted.
  bool patient = false;
  // The most that one run of one candidate may take.
  Duration trial_timeout = std::chrono::seconds(60);
  // After this long no further candidate is begun. One always is.
  std::optional<Duration> budget;
  // Data to check on besides the kernel's own.
  std::vector<Inputs> more_data{};
  // Abandons the batch, also in the middle of a trial.
  std::stop_token stop;
  // If given, measure() tells it of each result as soon as it is known, on the calling thread.
  std::function<void(size_t index, const Measurement&)> on_result;
};

// One entry per program. An empty one was not measured: the budget ran out or a stop came.
using Measurements = std::vector<std::optional<Measurement>>;

// A candidate's failure is a Measurement. A failure of the machine (no compiler, too little
// memory, a device that stays locked) throws Error, after which the back end is still usable.
// A crash is the candidate's only once a comparable program has run, unless `check_only` is set.
// Work that is frozen or killed from outside is done again, and is such a failure the third time.
// Test data is kept between calls for one kernel. Not thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // The device as it is. A call's target may differ from it in anything the device can still run.
  virtual const Target& target() const = 0;

  // Compiles, checks and times each program.
  virtual Measurements measure(const Tunable& kernel, const Target& target,
                               std::span<const Program> programs,
                               const MeasureOptions& options) = 0;

  // Checks each finalist, compares its whole output with that of the first, then times them in
  // turns, so that the machine's drift favours none. The budget limits the rounds; every finalist
  // is measured unless a stop comes.
  virtual Measurements race(const Tunable& kernel, const Target& target,
                            std::span<const Program> finalists, const MeasureOptions& options) = 0;

  // Gives up a GPU's context and memory, for other programs to use. The GPU stays awake.
  virtual void free_device() = 0;
  // Frees the test data and whatever else is kept between calls.
  virtual void release() = 0;
};

class SpareRunner;

struct LocalDevice {
  std::string name;  // "cpu", "cuda:0", "opencl:1".
  int index = 0;     // Among the visible devices of its kind.
  Target target;
  // Tells physical devices apart, whatever their numbering, and names the device's lock. It is
  // "cpu" for the CPU and for an OpenCL device that runs on it.
  std::string identity{};
  // For a GPU, the process that found it. It keeps the GPU awake, and becomes the first runner.
  std::shared_ptr<SpareRunner> surveyor{};
  std::string compiler_path{};  // For CUDA: NVRTC's library.
};

struct DeviceSurvey {
  // Best first: CUDA devices, OpenCL GPUs, the CPU, other OpenCL devices.
  std::vector<LocalDevice> devices;
  // Why a kind has none: "cuda: no driver (libcuda.so.1 was not found)".
  std::vector<std::string> notes;
};

// The devices that this machine can tune for. `only` leaves the other kinds untouched. Drivers are
// asked in a runner process, so none is loaded into this one.
DeviceSurvey survey_devices(std::optional<DeviceKind> only = {});

// What it takes to measure users' own source.
struct SourceAccess {
  std::optional<Confinement> confinement{};  // Empty to refuse source.
  std::shared_ptr<DataFiles> files = std::make_shared<DataFiles>();
  FetchData fetch{};
};

std::unique_ptr<Backend> open_backend(const LocalDevice& device, SourceAccess source = {});

}  // namespace kerntune
