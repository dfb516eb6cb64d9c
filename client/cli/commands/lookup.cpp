#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

// Returns whether every kernel had an answer.
bool look_up_and_print(const Options& options, const Workload& workload) {
  const Connection connection(options, Connection::Purpose::read);
  const std::vector<KernelResult> results = connection.client().lookup(
      {.kernels = workload.kernels, .target = connection.target(), .nearest = options.nearest});
  std::cout << (options.json ? results_json(workload, results) : results_table(workload, results))
            << std::flush;

  bool answered = true;
  for (const KernelResult& result : results) {
    if (is_adapted(result)) {
      std::cerr << fmt::format("{} is unmeasured: its schedule is adapted from {}\n",
                               workload.labels[result.index], result.adapted_from);
    }
    if (result.status == ResultStatus::found || is_adapted(result)) continue;
    std::cerr << describe_miss(workload.labels[result.index], result) + '\n';
    answered = false;
  }
  return answered;
}

}  // namespace

int run_lookup(const Options& options) {
  const std::vector<ManifestGroup> groups = load_groups(options);
  bool answered = true;
  for (const ManifestGroup& group : groups) {
    answered &= look_up_and_print(group.options, group.workload);
  }
  if (answered) return kExitDone;
  std::cerr << note_on_missing_database(options)
            << fmt::format("run `kerntune {}` with the same options to add it\n",
                           groups.front().name.empty() ? "tune" : "warm");
  return kExitNotCached;
}

}  // namespace kerntune::cli
