// serve, worker and devices.
#include <fmt/format.h>

#include <iostream>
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
  log_line(
      fmt::format("offering {} to {}", describe(local_device(options.device)), options.server));
  EmbeddedWorker worker({.server = options.server, .log = log_line});
  while (interrupt_signal() == 0) {
    worker.check();
    std::this_thread::sleep_for(kSignalCheckPeriod);
  }
  log_line("stopping");
  return kExitDone;
}

int run_devices(const Options& options) {
  const std::vector<Device> devices =
      options.server.empty() ? std::vector<Device>{{.target = local_device(""), .worker = "local"}}
                             : Client(options.server).list_devices();
  std::cout << (options.json ? devices_json(devices) : devices_table(devices));
  if (devices.empty()) {
    std::cerr << fmt::format("no devices; start a worker with `kerntune worker --server {}`\n",
                             options.server);
  }
  return kExitDone;
}

}  // namespace kerntune::cli
