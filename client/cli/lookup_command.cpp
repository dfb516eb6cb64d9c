#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/result_output.h"
#include "client/cli/workload.h"

namespace kerntune::cli {
namespace {

std::vector<KernelResult> look_up(const Options& options, const Workload& workload) {
  const Connection connection(options, Connection::Purpose::read);
  return connection.client().lookup(
      {.kernels = workload.kernels, .target = connection.target(), .nearest = options.nearest});
}

}  // namespace

int run_lookup(const Options& options) {
  const Workload workload = load_workload(options);
  const std::vector<KernelResult> results = look_up(options, workload);
  std::cout << (options.json ? results_json(workload, results) : results_table(workload, results))
            << std::flush;

  int status = kExitDone;
  for (const KernelResult& result : results) {
    if (is_adapted(result)) {
      std::cerr << fmt::format("{} is unmeasured: its schedule is adapted from {}\n",
                               workload.labels[result.index], result.adapted_from);
    }
    if (result.status == ResultStatus::found || is_adapted(result)) continue;
    std::cerr << describe_miss(workload.labels[result.index], result) + '\n';
    status = kExitNotCached;
  }
  if (status != kExitDone) std::cerr << "run `kerntune tune` with the same options to add it\n";
  return status;
}

}  // namespace kerntune::cli
