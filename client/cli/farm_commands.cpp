// serve, worker and devices.
#include <fmt/format.h>

#include <iostream>
#include <list>
#include <thread>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/embedded_worker.h"
#include "client/cli/interrupt.h"
#include "client/cli/local_target.h"
#include "client/cli/log.h"
#include "client/cli/report.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

constexpr std::chrono::milliseconds kSignalCheckPeriod{50};

std::vector<Device> devices_here() {
  const DeviceSurvey survey = survey_devices();
  for (const std::string& note : survey.notes) std::cerr << note + '\n';
  std::vector<Device> devices;
  devices.reserve(survey.devices.size());
  for (const LocalDevice& device : survey.devices) {
    devices.push_back({device.target, device.index, "local"});
  }
  return devices;
}

}  // namespace

int run_serve(const Options& options) {
  catch_interrupts();
  start_log();
  const Server server({.listen = options.listen,
                       .db_path = database_path(options),
                       .insecure = options.insecure,
                       .log = log_line});
  log_line(fmt::format("serving {} on {}", database_path(options), server.address()));
  std::cout << "listening on " << server.address() << '\n' << std::flush;
  while (interrupt_signal() == 0) std::this_thread::sleep_for(kSignalCheckPeriod);
  log_line("stopping");
  return kExitDone;
}

int run_worker(const Options& options) {
  if (options.server.empty()) {
    throw InputError("a worker needs a daemon; give its address with --server or KERNTUNE_SERVER");
  }
  catch_interrupts();
  start_log();
  std::list<EmbeddedWorker> workers;
  for (const LocalDevice& device : local_devices(options.device)) {
    const auto log = [name = device.name](const std::string& line) {
      log_line(fmt::format("{}: {}", name, line));
    };
    log(fmt::format("offering {} to {}", describe(device.target), options.server));
    workers.emplace_back(AgentOptions{.server = options.server, .log = log, .surveyed = device});
  }
  while (interrupt_signal() == 0) {
    for (EmbeddedWorker& worker : workers) worker.check();
    std::this_thread::sleep_for(kSignalCheckPeriod);
  }
  log_line("stopping");
  return kExitDone;
}

int run_devices(const Options& options) {
  const std::vector<Device> devices =
      options.server.empty() ? devices_here() : Client(options.server).list_devices();
  std::cout << (options.json ? devices_json(devices) : devices_table(devices));
  if (devices.empty() && !options.server.empty()) {
    std::cerr << fmt::format("no devices; start a worker with `kerntune worker --server {}`\n",
                             options.server);
  }
  return kExitDone;
}

}  // namespace kerntune::cli
