#include "client/cli/connection/job_run.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <map>
#include <utility>

#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/test_gaps.h"
#include "client/cli/input/space_file.h"
#include "client/cli/output/log.h"
#include "client/cli/output/progress.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "proto/messages.h"
#include "tuner/base/figures.h"
#include "worker/device/posix.h"

namespace kerntune::cli {
namespace {

// Follows a job's events: shows its progress, and gathers its results.
class JobView {
 public:
  // A kernel with an empty label is shown by its name.
  JobView(std::vector<std::string> labels, const std::string& prefix)
      : labels_(std::move(labels)),
        trials_(labels_.size()),
        state_{.kernels = static_cast<int>(labels_.size())},
        display_(
            std::cerr, [alone = prefix.empty()] { return alone ? terminal_columns() : 0; },
            prefix) {}

  // `call` runs a job with the observer that it is given. `clock` gives the seconds to show.
  template <typename Call>
  JobOutcome follow(const Call& call, const std::function<double()>& clock,
                    const std::function<bool()>& should_stop) {
    JobOutcome outcome;
    try {
      call(TuneObserver{[this](const TuneEvent& event) { hear(event); },
                        [&] {
                          state_.seconds = clock();
                          display_.update(state_);
                          return should_stop() || interrupt_signal() != 0;
                        }});
    } catch (const std::exception&) {
      outcome.failure = std::current_exception();
    }
    for (const auto& [index, result] : results_) outcome.results.push_back(result);
    return outcome;
  }

  void hear(const TuneEvent& event) {
    if (event.has_notice()) display_.note(event.notice());
    if (event.has_progress()) show(event.progress());
    if (event.has_result()) keep(from_message(event.result()));
  }

  void show(const v1::Progress& progress) {
    count_trials(progress.index(), progress.trials());
    state_.fraction = progress.fraction();
    const std::string& label = labels_.at(progress.index());
    state_.detail = fmt::format("{}: {}", label.empty() ? progress.kernel() : label,
                                name_of(enum_from_message<Phase>(progress.phase(), "phase")));
    if (progress.best_ms() > 0) {
      state_.detail += fmt::format(", best {} ms ({})", figure(progress.best_ms()),
                                   gain(progress.baseline_ms(), progress.best_ms()));
    }
  }

  // A restarted daemon may send one again.
  void keep(const KernelResult& result) {
    count_trials(result.index, result.trials);
    results_[result.index] = result;
    state_.kernels_done = static_cast<int>(results_.size());
  }

 private:
  void count_trials(int index, int64_t trials) {
    state_.trials += trials - std::exchange(trials_.at(index), trials);
  }

  std::vector<std::string> labels_;
  std::map<int, KernelResult> results_;
  std::vector<int64_t> trials_;
  ProgressState state_;
  ProgressDisplay display_;
};

// "user@host". A container's user may have only a number.
std::string client_name() {
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return fmt::format("{}@{}", found != nullptr ? entry.pw_name : std::to_string(geteuid()),
                     host_name());
}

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

// What the files ask for, if each sets the same kind of limit.
T1Budget own_budget(const Workload& workload) {
  T1Budget all;
  bool all_have_seconds = true;
  bool all_have_trials = true;
  for (const Tunable& kernel : workload.kernels) {
    if (kernel->source() == nullptr) return {};
    const auto [seconds, trials] = workload.notes.at(kernel->key()).budget;
    all = {all.seconds + seconds, std::max(all.trials, trials)};
    all_have_seconds &= seconds > 0;
    all_have_trials &= trials > 0;
  }
  return {all_have_seconds ? all.seconds : 0, all_have_trials ? all.trials : 0};
}

const auto kProgramStart = std::chrono::steady_clock::now();

}  // namespace

double seconds_used() { return seconds_in(std::chrono::steady_clock::now() - kProgramStart); }

TuneRequest request_for(const Workload& workload, const JobOptions& job,
                        const TuningOptions& search) {
  const T1Budget budget = search.seconds > 0 || search.trials > 0
                              ? T1Budget{search.seconds, search.trials}
                              : own_budget(workload);
  return {.kernels = workload.kernels,
          .time_limit_seconds = budget.seconds,
          .trials = budget.trials,
          .trial_timeout_seconds = job.trial_timeout_seconds,
          .search = {search.strategy, search.seed, read_space(search.space_file), search.schedule,
                     search.named_space},
          .priority = job.priority,
          .client = client_name()};
}

JobOutcome run_job(const StoreOptions& store, const TargetOptions& target, const Workload& workload,
                   TuneRequest request, const JobManner& manner) {
  warn_of_test_gaps(workload);
  std::optional<Connection> connection;
  const auto run = [&](const TuneObserver& observer) {
    connection.emplace(store, target, Connection::Purpose::tune);
    connection->provide(workload.data);
    request.target = connection->target();
    // What is left stays positive, as 0 would ask for the default.
    double& limit = request.time_limit_seconds;
    if (limit > 0) limit = std::max(limit - seconds_used(), 1e-3);
    connection->client().tune(request, observer);
  };
  const auto should_stop = [&] {
    connection->keep_worker_running();
    return manner.stop_after && seconds_used() >= *manner.stop_after;
  };
  return JobView(workload.labels, manner.prefix).follow(run, seconds_used, should_stop);
}

JobOutcome watch_job(const Client& client, const JobStatus& job) {
  const auto clock = [before = job.elapsed_seconds() - seconds_used()] {
    return before + seconds_used();
  };
  return JobView(std::vector<std::string>(job.kernels()), "")
      .follow([&](const TuneObserver& observer) { client.watch(job.id(), observer); }, clock,
              [] { return false; });
}

int print_outcome(bool json, const Workload& workload, const JobOutcome& outcome,
                  std::string_view if_interrupted) {
  const auto& [results, failure] = outcome;
  std::cout << (json ? results_json(workload, results) : results_table(workload, results))
            << std::flush;
  if (!json && !results.empty() && results.front().target) {
    std::cerr << "target: " << describe(*results.front().target) << '\n';
  }
  for (const KernelResult& result : results) {
    if (json || result.status != ResultStatus::found || result.checked_against != "default")
      continue;
    std::cerr << fmt::format(
        "{} has no answers, so it was checked against its default configuration's outputs\n",
        workload.labels.at(result.index));
  }
  const bool incomplete = print_failures(workload, results);
  if (failure) std::rethrow_exception(failure);
  if (const int signal = interrupt_signal(); signal != 0) {
    std::cerr << "interrupted; " << if_interrupted << '\n';
    return kExitInterrupted + signal;
  }
  return incomplete ? kExitFailed : kExitDone;
}

}  // namespace kerntune::cli
