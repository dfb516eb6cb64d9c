#include <fmt/format.h>

#include <list>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/output/log.h"
#include "worker/gpu/dynamic_library.h"

namespace kerntune::cli {
namespace {

struct WorkerOptions {
  StoreOptions store;
  std::string device;
  std::string name;
  bool insecure = false;
  bool allow_source = false;
  bool unconfined = false;
  Confinement confinement;
  LogFormat log_format = LogFormat::text;
};

std::optional<Confinement> confinement_for(const WorkerOptions& options,
                                           const LocalDevice& device) {
  if (options.unconfined && !options.allow_source)
    throw InputError("--unconfined goes with --allow-source");
  if (!options.allow_source) return std::nullopt;
  if (options.unconfined) return Confinement{Confinement::Rule::none};
  try {
    check_confinement(
        {options.store.token_file, options.store.credentials.key_file, variable_or("HOME", "")},
        device.compiler_path);
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "{}. With --unconfined, source runs with all of this worker's rights.", error.what()));
  }
  return options.confinement;
}

int run_worker(const WorkerOptions& options) {
  require_daemon(options.store, "a worker");
  const Credentials credentials = credentials_of(options.store);
  catch_interrupts();
  const Log log = start_log(options.log_format);
  const auto data = std::make_shared<DataFiles>();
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
                             .insecure = options.insecure,
                             .source = {confinement_for(options, device), data}};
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
      .flag("--allow-source", "Also compile and run users' own source, confined",
            options->allow_source)
      .value("--source-memory", "SIZE",
             fmt::format("What a process of source may use beyond its arrays (default: {}G)",
                         Confinement().memory_bytes >> 30),
             [options](const std::string& size) {
               options->confinement.memory_bytes =
                   parse_bytes("--source-memory", size, 64 << 20, int64_t{1} << 50);
             })
      .flag("--unconfined", "Let that source do all that this worker can", options->unconfined)
      .with(log_option, options->log_format)
      .examples({fmt::format("--server {} --device cpu", kDefaultAddress),
                 "--server tuner:7373 --tls-ca ca.pem --token-file worker.token --device cuda"});
}

}  // namespace kerntune::cli
