#include "worker/runner/session.h"

#include "worker/runner/cpu_workspace.h"
#include "worker/runner/gpu_workspace.h"
#include "worker/runner/timing.h"
#include "worker/runner/watchdog.h"

namespace kerntune::runner {

std::string Session::answer(const Message& request) {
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
    case Kind::time: return pack(time_candidate(workspace(), unpack<Time>(payload)));
    default: throw Error("kerntune and kerntune-runner are from different builds");
  }
}

void Session::load(Load request) {
  const DeviceChoice& device = request.device;
  if (device.on_host()) hide_from_crash_reporters();
  if (!traits_of(device.kind).is_gpu) {
    workspace_ = std::make_unique<CpuWorkspace>(std::move(request.arguments));
    return;
  }
  if (!gpu_) {
    gpu_ = driver_of(device.kind).open(device);
    services_ = std::make_unique<GpuServices>(*gpu_, device);
  }
  workspace_ = std::make_unique<GpuWorkspace>(std::move(request.arguments), *gpu_, *services_,
                                              device.on_host());
}

GpuBinary Session::compile(const Compile& request) {
  if (!compiler_) compiler_ = driver_of(request.device.kind).compiler(request.device);
  return compiler_(request.source);
}

Workspace& Session::workspace() {
  if (!workspace_) throw Error("no kernel is loaded");
  return *workspace_;
}

}  // namespace kerntune::runner
