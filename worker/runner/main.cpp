// kerntune-runner: runs candidates and GPU drivers for a worker, so that a crash or a hang costs
// only this process.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <exception>

#include "worker/runner/confine.h"
#include "worker/runner/cpu_workspace.h"
#include "worker/runner/examination.h"
#include "worker/runner/gpu_workspace.h"
#include "worker/runner/inspection.h"
#include "worker/runner/timing.h"
#include "worker/runner/watchdog.h"

namespace kerntune::runner {
namespace {

// Answers a worker's requests. It serves one device. On a GPU, whose context takes long to create,
// it may serve one kernel after another.
class Session {
 public:
  // Returns the payload of a `done` reply. Throws CandidateFault and Error.
  std::string answer(const Message& request) {
    const std::string& payload = request.payload;
    switch (request.header.kind) {
      case Kind::survey: return pack(driver_of(unpack<DeviceKind>(payload)).survey());
      case Kind::compile: return pack(compile(unpack<Compile>(payload)));
      case Kind::load: load(unpack<Load>(payload)); return "";
      case Kind::unload:
        workspace_.reset();
        inspector_ = {};
        return "";
      case Kind::open: workspace().open(unpack<Open>(payload)); return "";
      case Kind::check: return pack(inspector_.check(workspace(), unpack<Check>(payload)));
      case Kind::examine: return pack(examiner_.examine(workspace(), unpack<Examine>(payload)));
      case Kind::time: return pack(time_candidate(workspace(), unpack<Time>(payload)));
      default: throw Error("kerntune and kerntune-runner are from different builds");
    }
  }

 private:
  void load(Load request) {
    const DeviceChoice device = request.device;
    if (device.on_host()) hide_from_crash_reporters();
    if (!traits_of(device.kind).is_gpu) {
      workspace_ = std::make_unique<CpuWorkspace>(std::move(request));
      return;
    }
    if (!gpu_) {
      gpu_ = driver_of(device.kind).open(device);
      services_ = std::make_unique<GpuServices>(*gpu_, device);
    }
    workspace_ =
        std::make_unique<GpuWorkspace>(std::move(request), *gpu_, *services_, device.on_host());
  }

  GpuBinary compile(const Compile& request) {
    if (!compiler_) compiler_ = driver_of(request.device.kind).compiler(request.device);
    return compiler_(request.source, request.own);
  }

  Workspace& workspace() {
    if (!workspace_) throw Error("no kernel is loaded");
    return *workspace_;
  }

  GpuCompiler compiler_;
  std::unique_ptr<Gpu> gpu_;
  std::unique_ptr<GpuServices> services_;
  std::unique_ptr<Workspace> workspace_;
  Inspector inspector_;
  Examiner examiner_;
};

// It ends without destructors, which could wait for a broken device.
[[noreturn]] void serve() {
  Session session;
  try {
    install_watchdog();
    Message request;
    while (receive_message(kSocket, request) &&
           send_message(kSocket, Kind::done, session.answer(request))) {
    }
  } catch (const CandidateFault& fault) {
    send_message(kSocket, fault.kind(), fault.what());
  } catch (const GpuError& error) {
    const bool full = error.cause() == GpuError::Cause::out_of_memory;
    send_message(kSocket, full ? Kind::out_of_memory : Kind::machine_error, error.what());
  } catch (const std::exception& error) {
    send_message(kSocket, Kind::machine_error, error.what());
  }
  _exit(0);
}

}  // namespace
}  // namespace kerntune::runner

int main(int count, char** words) {
  if (count > 1 && words[1] == std::string_view("--confine"))
    kerntune::runner::run_confined(words + 2);
  struct stat socket {};
  if (fstat(kerntune::runner::kSocket, &socket) == 0 && S_ISSOCK(socket.st_mode)) {
    kerntune::runner::serve();
  }
  std::fputs("kerntune-runner is started by kerntune, and is not for use by hand.\n", stderr);
  return 2;
}
