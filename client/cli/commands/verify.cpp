#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/files.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "client/cli/output/verdict.h"
#include "tuner/base/error.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

struct VerifyOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  JobOptions job;
  Gates gates;
  std::string junit;
  bool json = false;
};

using Kind = Verdict::Kind;

JobOutcome check_winners(const VerifyOptions& options, const TargetOptions& target,
                         const Workload& workload) {
  // A job would create the database, and so hide a mistake in its name.
  if (std::error_code error; options.store.server.empty() &&
                             !std::filesystem::exists(database_path(options.store), error) &&
                             !error) {
    const Connection connection(options.store, target);
    return {connection.client().lookup({workload.kernels, connection.target()})};
  }
  TuneRequest request = request_for(workload, options.job);
  request.verify = true;
  return run_job(options.store, target, workload, std::move(request));
}

// One for every kernel, so that a job that ends early cannot pass for a clean report.
std::vector<Verdict> judge_all(const Gates& gates, const Workload& workload,
                               const JobOutcome& outcome) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(workload.labels.size());
  for (const std::string& label : workload.labels) {
    verdicts.push_back({label, Kind::unchecked, label + " was not checked"});
  }
  for (const KernelResult& result : outcome.results) {
    verdicts.at(result.index) = judge(gates, workload.labels.at(result.index), result);
  }
  return verdicts;
}

bool was_timed(const Verdict& verdict) { return verdict.passed() || verdict.kind == Kind::slow; }

std::string verdicts_table(const std::vector<Verdict>& verdicts) {
  Table table(
      {{"kernel"}, {"ms", kRight}, {"stored ms", kRight}, {"slowdown", kRight}, {"verdict"}});
  for (const Verdict& verdict : verdicts) {
    const KernelResult& result = verdict.result;
    const auto if_timed = [&](const std::string& cell) { return was_timed(verdict) ? cell : "-"; };
    table.add({verdict.label, if_timed(figure(result.time_ms)), if_timed(figure(result.stored_ms)),
               if_timed(gain(result.time_ms, result.stored_ms)),
               std::string(name_of(verdict.kind))});
  }
  return table.text();
}

std::string verdicts_json(const Workload& workload, const std::vector<Verdict>& verdicts) {
  std::string text;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Verdict& verdict = verdicts[i];
    const KernelResult& result = verdict.result;
    Json object = result_json(workload.kernels[i], result);
    object["stored_ms"] = was_timed(verdict) ? Json(result.stored_ms) : Json();
    object["slowdown"] = was_timed(verdict) ? Json(result.time_ms / result.stored_ms) : Json();
    object["verdict"] = name_of(verdict.kind);
    object["reason"] = or_null(verdict.reason);
    text += json_line(object);
  }
  return text;
}

int exit_status(const std::vector<Verdict>& verdicts) {
  if (const int signal = interrupt_signal(); signal != 0) return kExitInterrupted + signal;
  int status = kExitDone;
  for (const Verdict& verdict : verdicts) {
    if (verdict.passed()) continue;
    if (verdict.kind != Kind::missing) return kExitFailed;
    status = kExitNotCached;
  }
  return status;
}

int run_verify(const VerifyOptions& options) {
  const std::vector<ManifestGroup> groups = load_groups(options.kernels, options.target);
  if (!options.junit.empty()) check_output(options.junit, options.kernels.files);

  catch_interrupts();
  std::vector<Verdict> verdicts;
  std::string lines;
  bool has_results = false;
  std::exception_ptr failure;
  for (const auto& [target, name, workload] : groups) {
    const JobOutcome outcome =
        interrupt_signal() == 0 ? check_winners(options, target, workload) : JobOutcome{};
    const std::vector<Verdict> judged = judge_all(options.gates, workload, outcome);
    verdicts.insert(verdicts.end(), judged.begin(), judged.end());
    lines += verdicts_json(workload, judged);
    has_results |= !outcome.results.empty();
    if (!failure) failure = outcome.failure;
  }
  if (has_results) {
    std::cout << (options.json ? lines : verdicts_table(verdicts)) << std::flush;
    for (const Verdict& verdict : verdicts) {
      if (verdict.kind != Kind::ok) std::cerr << verdict.reason + '\n';
    }
    std::cerr << note_on_missing_database(options.store);
  }
  if (!options.junit.empty()) write_file(options.junit, junit_xml(verdicts, seconds_used()));
  if (failure) std::rethrow_exception(failure);
  return exit_status(verdicts);
}

}  // namespace

void add_verify(Command root) {
  const auto options = std::make_shared<VerifyOptions>();
  root.add("verify", "Check and time stored winners again", run_verify, options)
      .with(kernel_options, options->kernels)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .value("--max-slowdown", "FACTOR", "Fail if a kernel takes over this times its stored time",
             options->gates.max_slowdown, parse_ratio)
      .value("--max-time", "TIME", "Fail if a kernel takes longer than this",
             options->gates.max_time_ms, parse_milliseconds)
      .text("--junit", "FILE", "Also write the verdicts as JUnit XML", options->junit)
      .with(job_options, options->job)
      .with(reconnect_option, options->store)
      .json(options->json)
      .examples({"model.kern --max-slowdown 1.15 --junit report.xml", "gemm.kern --max-time 8ms",
                 "manifest.json"});
}

}  // namespace kerntune::cli
