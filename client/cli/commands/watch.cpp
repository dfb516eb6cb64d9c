#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"

namespace kerntune::cli {
namespace {

struct WatchOptions {
  std::string job;
  StoreOptions store;
  bool json = false;
};

std::optional<JobStatus> find_job(const Client& client, const std::string& id) {
  const FarmStatus status = client.status();
  const auto job = std::ranges::find(status.jobs(), id, &JobStatus::id);
  return job == status.jobs().end() ? std::nullopt : std::optional(*job);
}

// The outline of a job's kernels, from their results. A label has the sizes that vary in its name.
Workload workload_of(const JobStatus& job, const std::vector<KernelResult>& results) {
  std::map<std::pair<std::string, std::string>, std::set<int64_t>> values;
  for (const KernelResult& result : results) {
    for (const Size& size : result.sizes) values[{result.kernel, size.name}].insert(size.value);
  }
  Workload workload{std::vector<Tunable>(job.kernels(), Kernel{}),
                    std::vector<std::string>(job.kernels())};
  for (const KernelResult& result : results) {
    std::vector<Size> swept = result.sizes;
    std::erase_if(swept, [&](const Size& size) {
      return values[{result.kernel, size.name}].size() == 1;
    });
    workload.kernels.at(result.index) = Kernel{result.kernel, result.repeat, result.sizes};
    workload.labels.at(result.index) = label_of(result.kernel, swept);
  }
  return workload;
}

int run_watch(const WatchOptions& options) {
  require_daemon(options.store, "watch");
  const std::unique_ptr<Client> client = connect_to_daemon(options.store);
  const std::optional<JobStatus> job = find_job(*client, options.job);
  if (!job) {
    throw InputError(
        fmt::format("there is no job '{}'; `kerntune status` lists them", options.job));
  }
  catch_interrupts();
  const JobOutcome outcome = watch_job(*client, *job);
  const int status = print_outcome(options.json, workload_of(*job, outcome.results), outcome,
                                   "the job goes on, unless you cancel it");
  if (status >= kExitInterrupted) return status;
  if (find_job(*client, job->id()).value_or(*job).state() != JobStatus::STATE_CANCELLED)
    return status;
  std::cerr << fmt::format("job {} was cancelled\n", job->id());
  return kExitFailed;
}

}  // namespace

void add_watch(Command root) {
  const auto options = std::make_shared<WatchOptions>();
  root.add("watch", "Follow a daemon's job, and print its results", run_watch, options)
      .operand("JOB", "The id that `tune --detach` or `status` printed", options->job)
      .with(server_options, options->store)
      .with(reconnect_option, options->store)
      .json(options->json)
      .examples({"JOB --server " + kDefaultAddress});
}

}  // namespace kerntune::cli
