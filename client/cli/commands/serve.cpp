// serve, worker and devices.
#include <fmt/format.h>

#include <iostream>
#include <list>
#include <thread>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/embedded_worker.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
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
  ServerOptions settings = options.serve;
  settings.db_path = database_path(options);
  settings.insecure = options.insecure;
  settings.policy.durable = true;
  settings.log = start_log(options.log_format);
  {
    const Server server(settings);
    settings.log({"serving",
                  fmt::format("serving {} on {}", settings.db_path, server.address()),
                  {{"db", settings.db_path}, {"address", server.address()}}});
    std::string lines = fmt::format("listening on {}\n", server.address());
    if (!server.http_address().empty()) lines += fmt::format("http on {}\n", server.http_address());
    std::cout << lines << std::flush;
    while (interrupt_signal() == 0) std::this_thread::sleep_for(kSignalCheckPeriod);
    settings.log(
        {"stopping", fmt::format("draining for up to {:g} s; a second signal ends it at once",
                                 settings.drain_seconds)});
  }
  settings.log({"stopped", "stopped"});
  return kExitDone;
}

int run_worker(const Options& options) {
  require_daemon(options, "a worker");
  const Credentials credentials = credentials_of(options);
  catch_interrupts();
  const Log log = start_log(options.log_format);
  std::list<EmbeddedWorker> workers;
  for (const LocalDevice& device : local_devices(options.device)) {
    const auto log_line = [log, name = device.name](const std::string& line) {
      log({"worker", fmt::format("{}: {}", name, line), {{"device", name}}});
    };
    log_line(fmt::format("offering {} to {}", describe(device.target), options.server));
    workers.emplace_back(AgentOptions{.server = options.server,
                                      .log = log_line,
                                      .surveyed = device,
                                      .name = options.worker_name,
                                      .credentials = credentials,
                                      .insecure = options.insecure});
  }
  while (interrupt_signal() == 0) {
    for (EmbeddedWorker& worker : workers) worker.check();
    std::this_thread::sleep_for(kSignalCheckPeriod);
  }
  log({"stopping", "stopping"});
  return kExitDone;
}

int run_devices(const Options& options) {
  const std::vector<Device> devices =
      options.server.empty() ? devices_here() : connect_to_daemon(options)->list_devices();
  std::cout << (options.json ? devices_json(devices) : devices_table(devices));
  if (devices.empty() && !options.server.empty()) {
    std::cerr << fmt::format("no devices; start a worker with `kerntune worker --server {}`\n",
                             options.server);
  }
  return kExitDone;
}

}  // namespace kerntune::cli
