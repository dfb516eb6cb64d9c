// Runs or follows a job while showing its progress, for tune, watch, verify and warm.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments/options.h"
#include "client/cli/input/workload.h"
#include "client/client.h"

namespace kerntune::cli {

struct JobOutcome {
  std::vector<KernelResult> results;  // Those that arrived, in the kernels' order.
  std::exception_ptr failure;         // What ended the job early, if anything did.
};

struct JobManner {
  // Seconds from the options' start at which the job is stopped, even among its baselines.
  std::optional<double> stop_after{};
  // For a job that shares the terminal with others: it starts each line, and there is no bar.
  std::string prefix{};
};

double seconds_used(const Options& options);

// What the options ask for, with the time that is left of --time. It has no target yet. Reads the
// --space file.
TuneRequest request_for(const Options& options, const Workload& workload);

// Connects as the options say. An interrupt stops the job, which then gives its best so far.
JobOutcome run_job(const Options& options, const Workload& workload, TuneRequest request,
                   const JobManner& manner = {});

// An interrupt only ends the watching.
JobOutcome watch_job(const Client& client, const JobStatus& job);

}  // namespace kerntune::cli
