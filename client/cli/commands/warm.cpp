#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <numeric>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

struct WarmOptions {
  std::string manifest;
  StoreOptions store;
  TargetOptions target;
  TuningOptions search;
  JobOptions job;
  bool json = false;
};

// One target's part of the manifest, and how it stands.
struct Part : ManifestGroup {
  std::vector<KernelResult> results{};  // One for each kernel.
  std::vector<int> wanted{};            // The kernels to tune.
  std::string error{};                  // Why its job failed.
};

bool is_current(const KernelResult& result) {
  return result.status == ResultStatus::found && !result.stale;
}

bool has_job_of_size(const Client& client, size_t kernels) {
  const FarmStatus status = client.status();
  return std::ranges::any_of(status.jobs(), [&](const JobStatus& job) {
    return job.state() == JobStatus::STATE_RUNNING && job.kernels() == kernels;
  });
}

Part look_up(const StoreOptions& store, ManifestGroup group) {
  Part part{std::move(group)};
  const std::vector<Tunable>& kernels = part.workload.kernels;
  const Connection connection(store, part.target);
  const Client& client = connection.client();
  part.results = client.lookup({kernels, connection.target()});
  for (int i = 0; i < std::ssize(kernels); ++i) {
    if (!is_current(part.results.at(i)) ||
        !client.list_trials(kernels[i], connection.target()).searched) {
      part.wanted.push_back(i);
    }
  }
  // Another warm-up may be half-way through these kernels. Only an equal request merges with it.
  if (!part.wanted.empty() && !store.server.empty() && has_job_of_size(client, kernels.size())) {
    part.wanted.resize(kernels.size());
    std::iota(part.wanted.begin(), part.wanted.end(), 0);
  }
  return part;
}

// A job plans to end at its limit, but measures all its baselines first, however long they take.
// This leaves it half the leeway that a command has, which is 10% and 2 s.
double with_grace(double seconds) { return seconds * 1.05 + 1; }

// Gives the part that fraction of the time that is left.
void tune(const WarmOptions& options, Part& part, double fraction, const std::string& prefix) {
  TuningOptions search = options.search;
  JobManner manner{.prefix = prefix};
  if (search.seconds > 0) {
    const double used = seconds_used();
    if (used >= search.seconds) return;
    search.seconds = used + (search.seconds - used) * fraction;
    manner.stop_after = used + with_grace(search.seconds - used);
  }
  Workload workload;
  for (const int index : part.wanted) workload.add(part.workload, index);
  JobOutcome outcome = run_job(options.store, part.target, workload,
                               request_for(workload, options.job, search), manner);
  for (KernelResult& result : outcome.results) {
    result.index = part.wanted.at(result.index);
    if (result.status != ResultStatus::missing) part.results[result.index] = result;
  }
  try {
    if (outcome.failure) std::rethrow_exception(outcome.failure);
  } catch (const std::exception& error) {
    part.error = error.what();
  }
}

// This machine's devices take turns, since compiling for one would disturb the timing of another.
void tune_in_turns(const WarmOptions& options, const std::vector<Part*>& parts) {
  size_t kernels_left = 0;
  for (const Part* part : parts) kernels_left += part->wanted.size();
  for (Part* part : parts) {
    if (interrupt_signal() != 0) return;
    tune(options, *part, static_cast<double>(part->wanted.size()) / kernels_left, "");
    kernels_left -= part->wanted.size();
  }
}

void tune_side_by_side(const WarmOptions& options, const std::vector<Part*>& parts) {
  std::vector<std::future<void>> jobs;
  jobs.reserve(parts.size());
  for (Part* part : parts) {
    jobs.push_back(
        std::async(std::launch::async, [&, part] { tune(options, *part, 1, part->name + ": "); }));
  }
  for (std::future<void>& job : jobs) job.get();
}

void print_results(const WarmOptions& options, const Part& part) {
  if (options.json) {
    std::cout << results_json(part.workload, part.results);
  } else if (const std::string table = results_table(part.workload, part.results); !table.empty()) {
    const auto found = std::ranges::find(part.results, ResultStatus::found, &KernelResult::status);
    std::cout << fmt::format("== {} ==\n{}", found->target ? describe(*found->target) : part.name,
                             table);
  }
}

// Returns the exit status.
int print_shortfall(const std::vector<Part>& parts) {
  bool failed = false;
  int64_t kernels = 0;
  int64_t ready = 0;
  for (const Part& part : parts) {
    std::vector<std::string> unreached;
    for (const KernelResult& result : part.results) {
      const std::string& label = part.workload.labels.at(result.index);
      ++kernels;
      if (is_current(result)) {
        ++ready;
      } else if (result.status == ResultStatus::failed) {
        print_error(fmt::format("cannot tune {} on {}: {}", label, part.name, result.error));
        failed = true;
      } else {
        unreached.push_back(result.stale ? label + " (stale)" : label);
      }
    }
    if (!part.error.empty()) print_error(fmt::format("{}: {}", part.name, part.error));
    if (!unreached.empty())
      std::cerr << fmt::format("not reached on {}: {}\n", part.name, listed(unreached));
    failed = failed || !part.error.empty();
  }
  std::cerr << fmt::format("in the cache: {} of {}\n", ready, counted(kernels, "kernel"));
  if (const int signal = interrupt_signal(); signal != 0) return kExitInterrupted + signal;
  if (failed) return kExitFailed;
  return ready == kernels ? kExitDone : kExitNotCached;
}

int run_warm(const WarmOptions& options) {
  std::vector<Part> parts;
  for (ManifestGroup& group : load_manifest(options.manifest, options.target)) {
    parts.push_back(look_up(options.store, std::move(group)));
  }
  std::vector<Part*> cold;
  for (Part& part : parts) {
    if (!part.wanted.empty()) cold.push_back(&part);
  }

  catch_interrupts();
  if (options.store.server.empty() || cold.size() == 1) {
    tune_in_turns(options, cold);
  } else {
    tune_side_by_side(options, cold);
  }
  for (const Part& part : parts) print_results(options, part);
  std::cout << std::flush;
  return print_shortfall(parts);
}

}  // namespace

void add_warm(Command root) {
  const auto options = std::make_shared<WarmOptions>();
  root.add("warm", "Tune whatever is missing from a list of files, sizes and devices", run_warm,
           options)
      .operand(
          "MANIFEST",
          R"(JSON such as [{"files": ["a.kern"], "sizes": {"N": [1, 8]}, "devices": ["cpu"]}])",
          options->manifest)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .with(search_options, options->search)
      .with(job_options, options->job)
      .with(reconnect_option, options->store)
      .json(options->json)
      .examples({"kernels.json --time 5m", "kernels.json --time 20m --server tuner:7373"});
}

}  // namespace kerntune::cli
