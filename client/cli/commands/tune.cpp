// tune and watch.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"
#include "client/cli/connection/test_gaps.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

// Returns whether there were any.
bool print_failures(const Workload& workload, const std::vector<KernelResult>& results) {
  std::vector<std::string> unreached;
  bool failed = false;
  for (const KernelResult& result : results) {
    const std::string& label = workload.labels.at(result.index);
    if (result.status == ResultStatus::missing) unreached.push_back(label);
    if (result.status != ResultStatus::failed) continue;
    print_error(fmt::format("cannot tune {}: {}", label, result.error));
    failed = true;
  }
  if (!unreached.empty()) std::cerr << "stopped before measuring " + listed(unreached) + '\n';
  return failed || !unreached.empty();
}

// Returns the exit status.
int print_outcome(const Options& options, const Workload& workload, const JobOutcome& outcome,
                  std::string_view if_interrupted) {
  const auto& [results, failure] = outcome;
  std::cout << (options.json ? results_json(workload, results) : results_table(workload, results))
            << std::flush;
  if (!options.json && !results.empty() && results.front().target) {
    std::cerr << "target: " << describe(*results.front().target) << '\n';
  }
  const bool incomplete = print_failures(workload, results);
  if (failure) std::rethrow_exception(failure);
  if (const int signal = interrupt_signal(); signal != 0) {
    std::cerr << "interrupted; " << if_interrupted << '\n';
    return kExitInterrupted + signal;
  }
  return incomplete ? kExitFailed : kExitDone;
}

int submit(const Options& options, TuneRequest request) {
  const Connection connection(options, Connection::Purpose::tune);
  request.target = connection.target();
  request.time_limit_seconds = seconds_in(options.time);
  const std::string id = connection.client().submit(request);
  std::cout << (options.json ? json_line({{"job", id}}) : id + '\n') << std::flush;
  std::cerr << fmt::format("follow it with `kerntune watch {} --server {}`\n", id, options.server);
  return kExitDone;
}

std::optional<JobStatus> find_job(const Client& client, const std::string& id) {
  const std::vector<JobStatus> jobs = client.status().jobs;
  const auto job = std::ranges::find(jobs, id, &JobStatus::id);
  return job == jobs.end() ? std::nullopt : std::optional(*job);
}

// The outline of a job's kernels, from their results. A label has the sizes that vary in its name.
Workload workload_of(const JobStatus& job, const std::vector<KernelResult>& results) {
  std::map<std::pair<std::string, std::string>, std::set<int64_t>> values;
  for (const KernelResult& result : results) {
    for (const Size& size : result.sizes) values[{result.kernel, size.name}].insert(size.value);
  }
  Workload workload{std::vector<Kernel>(job.kernels), std::vector<std::string>(job.kernels)};
  for (const KernelResult& result : results) {
    std::vector<Size> swept = result.sizes;
    std::erase_if(swept, [&](const Size& size) {
      return values[{result.kernel, size.name}].size() == 1;
    });
    workload.kernels.at(result.index) = {.name = result.kernel, .sizes = result.sizes};
    workload.kernels.at(result.index).repeat = result.repeat;
    workload.labels.at(result.index) = label_of(result.kernel, swept);
  }
  return workload;
}

}  // namespace

int run_tune(const Options& options) {
  if (options.detach) require_daemon(options, "--detach");
  const Workload workload = load_workload(options);
  TuneRequest request = request_for(options, workload);
  if (options.detach) {
    warn_of_test_gaps(workload);
    return submit(options, std::move(request));
  }
  catch_interrupts();
  return print_outcome(options, workload, run_job(options, workload, std::move(request)),
                       "what was measured is stored");
}

int run_watch(const Options& options) {
  require_daemon(options, "watch");
  const std::unique_ptr<Client> client = connect_to_daemon(options);
  const std::optional<JobStatus> job = find_job(*client, options.operand);
  if (!job) {
    throw InputError(
        fmt::format("there is no job '{}'; `kerntune status` lists them", options.operand));
  }
  catch_interrupts();
  const JobOutcome outcome = watch_job(*client, *job);
  const int status = print_outcome(options, workload_of(*job, outcome.results), outcome,
                                   "the job goes on, unless you cancel it");
  if (status >= kExitInterrupted) return status;
  if (find_job(*client, job->id).value_or(*job).state != JobState::cancelled) return status;
  std::cerr << fmt::format("job {} was cancelled\n", job->id);
  return kExitFailed;
}

}  // namespace kerntune::cli
