#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <iostream>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/interrupt.h"
#include "client/cli/log.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/cli/space_file.h"
#include "client/cli/table.h"
#include "client/cli/workload.h"

namespace kerntune::cli {
namespace {

using Seconds = std::chrono::duration<double>;

double seconds_used(const Options& options) {
  return Seconds(std::chrono::steady_clock::now() - options.start).count();
}

// Follows a job's events: shows its progress, and gathers its results in the kernels' order.
class JobView {
 public:
  JobView(const Workload& workload, std::vector<KernelResult>& results)
      : workload_(workload),
        results_(results),
        trials_(workload.kernels.size()),
        state_{.kernels = static_cast<int>(workload.kernels.size())} {}

  void show(double seconds) {
    state_.seconds = seconds;
    display_.update(state_);
  }

  void operator()(const JobAccepted& /*job*/) {}
  void operator()(const Notice& notice) { display_.note(notice.text); }

  void operator()(const Progress& progress) {
    count_trials(progress.index, progress.trials);
    state_.fraction = progress.fraction;
    state_.detail =
        fmt::format("{}: {}", workload_.labels.at(progress.index), name_of(progress.phase));
    if (progress.best_ms > 0) {
      state_.detail += fmt::format(", best {} ms ({})", figure(progress.best_ms),
                                   gain(progress.baseline_ms, progress.best_ms));
    }
  }

  void operator()(const KernelResult& result) {
    count_trials(result.index, result.trials);
    ++state_.kernels_done;
    results_.insert(std::ranges::upper_bound(results_, result.index, {}, &KernelResult::index),
                    result);
  }

 private:
  void count_trials(int index, int64_t trials) {
    state_.trials += trials - std::exchange(trials_.at(index), trials);
  }

  const Workload& workload_;
  std::vector<KernelResult>& results_;
  std::vector<int64_t> trials_;
  ProgressState state_;
  ProgressDisplay display_{std::cerr, terminal_columns};
};

// `results` grows as the job goes on, so it keeps what had arrived if this throws.
void run_job(const Options& options, const Workload& workload, const KnobChoices& space,
             std::vector<KernelResult>& results) {
  Connection connection(options, Connection::Purpose::tune);
  TuneRequest request{
      .kernels = workload.kernels,
      .target = connection.target(),
      .trials = options.trials,
      .trial_timeout_seconds = Seconds(options.trial_timeout).count(),
      .search = {options.strategy, options.seed, space, options.schedule, options.named_space},
      .retune = options.retune};
  if (options.time.count() > 0) {
    // Start-up counts against the limit. What is left stays positive, as 0 would ask for the
    // default.
    request.time_limit_seconds =
        std::max(Seconds(options.time).count() - seconds_used(options), 1e-3);
  }

  JobView view(workload, results);
  const auto should_stop = [&] {
    connection.keep_worker_running();
    view.show(seconds_used(options));
    return interrupt_signal() != 0;
  };
  connection.client().tune(request,
                           {[&](const TuneEvent& event) { std::visit(view, event); }, should_stop});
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

}  // namespace

int run_tune(const Options& options) {
  const Workload workload = load_workload(options);
  const KnobChoices space = read_space(options.space_file);

  catch_interrupts();
  std::vector<KernelResult> results;
  std::exception_ptr failure;
  try {
    run_job(options, workload, space, results);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }

  std::cout << (options.json ? results_json(workload, results) : results_table(workload, results))
            << std::flush;
  if (!options.json && !results.empty() && results.front().target) {
    std::cerr << "target: " << describe(*results.front().target) << '\n';
  }
  const bool incomplete = print_failures(workload, results);
  if (failure) std::rethrow_exception(failure);
  if (const int signal = interrupt_signal(); signal != 0) {
    std::cerr << "interrupted; what was measured is stored\n";
    return kExitInterrupted + signal;
  }
  return incomplete ? kExitFailed : kExitDone;
}

}  // namespace kerntune::cli
