#include <fmt/format.h>

#include <list>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/output/log.h"

namespace kerntune::cli {
namespace {

struct WorkerOptions {
  StoreOptions store;
  std::string device;
  std::string name;
  bool insecure = false;
  LogFormat log_format = LogFormat::text;
};

int run_worker(const WorkerOptions& options) {
  require_daemon(options.store, "a worker");
  const Credentials credentials = credentials_of(options.store);
  catch_interrupts();
  const Log log = start_log(options.log_format);
  std::list<Agent> workers;
  for (const LocalDevice& device : local_devices(options.device)) {
    const auto log_line = [log, name = device.name](const std::string& line) {
      log({"worker", fmt::format("{}: {}", name, line), {{"device", name}}});
    };
    log_line(fmt::format("offering {} to {}", describe(device.target), options.store.server));
    const AgentOptions agent{.server = options.store.server,
                             .device = device,
                             .log = log_line,
                             .name = options.name,
                             .credentials = credentials,
                             .insecure = options.insecure};
    workers.emplace_back(agent).start();
  }
  wait_for_interrupt([&] {
    for (Agent& worker : workers) worker.check();
  });
  log({"stopping", "stopping"});
  return kExitDone;
}

}  // namespace

void add_worker(Command root) {
  const auto options = std::make_shared<WorkerOptions>();
  root.add("worker", "Measure candidates for a daemon, on each matching device", run_worker,
           options)
      .with(server_options, options->store)
      .with(device_option, options->device)
      .text("--name", "NAME", "What `status` calls it (default: the host's name)", options->name)
      .flag("--insecure", "Take code from another machine's daemon without TLS", options->insecure)
      .with(log_option, options->log_format)
      .examples({fmt::format("--server {} --device cpu", kDefaultAddress),
                 "--server tuner:7373 --tls-ca ca.pem --token-file worker.token --device cuda"});
}

}  // namespace kerntune::cli
