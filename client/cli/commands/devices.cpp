#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"

namespace kerntune::cli {
namespace {

struct DevicesOptions {
  StoreOptions store;
  bool json = false;
};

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

int run_devices(const DevicesOptions& options) {
  const std::vector<Device> devices = options.store.server.empty()
                                          ? devices_here()
                                          : connect_to_daemon(options.store)->list_devices();
  Table table({{"device"}, {"model"}, {"isa"}, {"threads", kRight}, {"compiler"}, {"worker"}});
  std::string lines;
  for (const Device& device : devices) {
    const auto& [target, index, worker] = device;
    table.add({device.name(), target.model, target.isa,
               target.is_gpu() ? "-" : std::to_string(target.threads), target.compiler,
               worker.empty() ? "none (stored results only)" : worker});
    lines += json_line(
        {{"device", device.name()}, {"target", target_json(target)}, {"worker", or_null(worker)}});
  }
  if (!devices.empty()) std::cout << (options.json ? lines : table.text());
  if (devices.empty() && !options.store.server.empty()) {
    std::cerr << fmt::format("no devices; start a worker with `kerntune worker --server {}`\n",
                             options.store.server);
  }
  return kExitDone;
}

}  // namespace

void add_devices(Command root) {
  const auto options = std::make_shared<DevicesOptions>();
  root.add("devices", "List this machine's devices, or a daemon's", run_devices, options)
      .with(server_options, options->store)
      .json(options->json)
      .examples({"--json", "--server " + kDefaultAddress});
}

}  // namespace kerntune::cli
