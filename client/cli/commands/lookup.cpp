#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

struct LookupOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  bool nearest = false;
  bool json = false;
};

// Returns whether every kernel had an answer.
bool look_up_and_print(const LookupOptions& options, const ManifestGroup& group) {
  const Workload& workload = group.workload;
  const Connection connection(options.store, group.target);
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

int run_lookup(const LookupOptions& options) {
  const std::vector<ManifestGroup> groups = load_groups(options.kernels, options.target);
  bool answered = true;
  for (const ManifestGroup& group : groups) answered &= look_up_and_print(options, group);
  if (answered) return kExitDone;
  std::cerr << note_on_missing_database(options.store)
            << fmt::format("run `kerntune {}` with the same options to add it\n",
                           groups.front().name.empty() ? "tune" : "warm");
  return kExitNotCached;
}

}  // namespace

void add_lookup(Command root) {
  const auto options = std::make_shared<LookupOptions>();
  root.add("lookup", "Print stored results, measuring nothing", run_lookup, options)
      .with(kernel_options, options->kernels)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .flag("--nearest", "Answer a miss with an unmeasured schedule from a similar kernel",
            options->nearest)
      .json(options->json)
      .examples({"gemm.kern", "gemm.kern --set M=100 --nearest", "manifest.json",
                 "model.kern --server tuner:7373 --threads 8 --json"});
}

}  // namespace kerntune::cli
