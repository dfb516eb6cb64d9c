#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"
#include "client/cli/connection/test_gaps.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

struct TuneOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  TuningOptions search;
  JobOptions job;
  bool retune = false;
  bool detach = false;
  bool json = false;
};

int submit(const TuneOptions& options, const Workload& workload, TuneRequest request) {
  Connection connection(options.store, target_for(workload, options.target),
                        Connection::Purpose::tune);
  connection.provide(workload.data);
  request.target = connection.target();
  const std::string id = connection.client().submit(request);
  std::cout << (options.json ? json_line({{"job", id}}) : id + '\n') << std::flush;
  std::cerr << fmt::format("follow it with `kerntune watch {} --server {}`\n", id,
                           options.store.server);
  return kExitDone;
}

int run_tune(const TuneOptions& options) {
  if (options.detach) require_daemon(options.store, "--detach");
  const Workload workload = load_workload(options.kernels);
  TuneRequest request = request_for(workload, options.job, options.search);
  request.retune = options.retune;
  if (options.detach) {
    warn_of_test_gaps(workload);
    return submit(options, workload, std::move(request));
  }
  catch_interrupts();
  const JobOutcome outcome =
      run_job(options.store, target_for(workload, options.target), workload, std::move(request));
  return print_outcome(options.json, workload, outcome, "what was measured is stored");
}

}  // namespace

void add_tune(Command root) {
  const auto options = std::make_shared<TuneOptions>();
  root.add("tune", "Search, store and print the best schedule of each kernel", run_tune, options)
      .with(kernel_options, options->kernels)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .with(search_options, options->search)
      .with(space_option, options->search)
      .with(schedule_option, options->search.schedule)
      .excludes("--space")
      .flag("--retune", "Measure afresh, whatever is stored", options->retune)
      .flag("--detach", "Submit the job to a daemon, print its id and return", options->detach)
      .with(job_options, options->job)
      .with(reconnect_option, options->store)
      .json(options->json)
      .examples({"gemm.kern --time 30s", "model.kern --kernel conv1 --set N=1,8 --trials 100",
                 "gemm.kern --device cuda:0 --space kopt", "blur.json --time 5m",
                 "model.kern --time 2h --server tuner:7373 --detach"});
}

}  // namespace kerntune::cli
