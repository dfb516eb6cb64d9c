#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/output/progress.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "proto/messages.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

struct StatusOptions {
  StoreOptions store;
  bool json = false;
};

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string jobs_table(const FarmStatus& status) {
  if (status.jobs().empty()) return "no jobs\n";
  Table table({{"job"},
               {"state"},
               {"client"},
               {"priority", kRight},
               {"device"},
               {"kernels", kRight},
               {"trials", kRight},
               {"workers", kRight},
               {"done", kRight},
               {"time", kRight},
               {"note"}});
  for (const JobStatus& job : status.jobs()) {
    table.add({job.id(), std::string(name_of(job.state())), job.client(),
               std::to_string(job.priority()), job.device(),
               fmt::format("{}/{}", job.kernels_done(), job.kernels()),
               std::to_string(job.trials()), std::to_string(job.workers()), percent(job.fraction()),
               clock_time(job.elapsed_seconds()), first_line(note_of(job))});
  }
  return table.text();
}

std::string workers_table(const FarmStatus& status) {
  if (status.workers().empty()) return "no workers\n";
  Table table({{"worker"},
               {"device"},
               {"model"},
               {"state"},
               {"job"},
               {"trials", kRight},
               {"busy", kRight},
               {"last error"}});
  for (const WorkerStatus& worker : status.workers()) {
    const Device device = from_message(worker.device());
    table.add({device.worker, device.name(), device.target.model,
               std::string(name_of(worker.state())), worker.job().empty() ? "-" : worker.job(),
               std::to_string(worker.trials()), percent(utilisation_of(worker)),
               first_line(worker.last_error())});
  }
  return table.text();
}

Json job_json(const JobStatus& job) {
  return {{"id", job.id()},
          {"state", name_of(job.state())},
          {"reason", or_null(job.reason())},
          {"client", job.client()},
          {"priority", job.priority()},
          {"detached", job.detached()},
          {"merged_with", or_null(job.merged_with())},
          {"device", job.device()},
          {"kernels", job.kernels()},
          {"kernels_done", job.kernels_done()},
          {"trials", job.trials()},
          {"workers", job.workers()},
          {"fraction", job.fraction()},
          {"elapsed_seconds", job.elapsed_seconds()}};
}

Json worker_json(const WorkerStatus& worker) {
  const Device device = from_message(worker.device());
  return {{"id", worker.id()},
          {"name", device.worker},
          {"device", device.name()},
          {"target", target_json(device.target)},
          {"state", name_of(worker.state())},
          {"job", or_null(worker.job())},
          {"last_error", or_null(worker.last_error())},
          {"trials", worker.trials()},
          {"busy_seconds", worker.busy_seconds()},
          {"connected_seconds", worker.connected_seconds()}};
}

std::string status_json(const FarmStatus& status) {
  Json object{
      {"jobs", Json::array()}, {"workers", Json::array()}, {"age_seconds", status.age_seconds()}};
  for (const JobStatus& job : status.jobs()) object["jobs"].push_back(job_json(job));
  for (const WorkerStatus& worker : status.workers())
    object["workers"].push_back(worker_json(worker));
  return json_line(object);
}

int run_status(const StatusOptions& options) {
  require_daemon(options.store, "status");
  const FarmStatus status = connect_to_daemon(options.store)->status();
  std::cout << (options.json ? status_json(status)
                             : jobs_table(status) + '\n' + workers_table(status));
  if (status.age_seconds() > 0) {
    std::cerr << fmt::format("the server is held up, so this is from {:.1f} s ago\n",
                             status.age_seconds());
  }
  return kExitDone;
}

}  // namespace

void add_status(Command root) {
  const auto options = std::make_shared<StatusOptions>();
  root.add("status", "List a daemon's jobs and workers", run_status, options)
      .with(server_options, options->store)
      .json(options->json)
      .examples({"--server " + kDefaultAddress});
}

}  // namespace kerntune::cli
