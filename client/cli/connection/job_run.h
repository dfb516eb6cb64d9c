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
  // Seconds from the program's start at which the job is stopped, even among its baselines.
  std::optional<double> stop_after{};
  // For a job that shares the terminal with others: it starts each line, and there is no bar.
  std::string prefix{};
};

// Since the program's start.
double seconds_used();

// What the options ask for. It has no target yet. Reads the --space file.
TuneRequest request_for(const Workload& workload, const JobOptions& job,
                        const TuningOptions& search = {});

// The request's time limit counts from the program's start. An interrupt stops the job, which then
// gives its best so far.
JobOutcome run_job(const StoreOptions& store, const TargetOptions& target, const Workload& workload,
                   TuneRequest request, const JobManner& manner = {});

// An interrupt only ends the watching.
JobOutcome watch_job(const Client& client, const JobStatus& job);

// Prints the results and failures, and returns the exit status. Rethrows what ended the job early.
int print_outcome(bool json, const Workload& workload, const JobOutcome& outcome,
                  std::string_view if_interrupted);

}  // namespace kerntune::cli
