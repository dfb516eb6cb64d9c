#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/connection/job_run.h"
#include "client/cli/input/files.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "client/cli/output/verdict.h"
#include "tuner/base/error.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

using Kind = Verdict::Kind;

JobOutcome check_winners(const Options& options, const Workload& workload) {
  // A job would create the database, and so hide a mistake in its name.
  if (std::error_code error;
      options.server.empty() && !std::filesystem::exists(database_path(options), error) && !error) {
    const Connection connection(options, Connection::Purpose::read);
    return {connection.client().lookup({workload.kernels, connection.target()})};
  }
  TuneRequest request = request_for(options, workload);
  request.verify = true;
  return run_job(options, workload, std::move(request));
}

// One for every kernel, so that a job that ends early cannot pass for a clean report.
std::vector<Verdict> judge_all(const Options& options, const Workload& workload,
                               const JobOutcome& outcome) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(workload.labels.size());
  for (const std::string& label : workload.labels) {
    verdicts.push_back({label, Kind::unchecked, label + " was not checked"});
  }
  for (const KernelResult& result : outcome.results) {
    verdicts.at(result.index) = judge(options, workload.labels.at(result.index), result);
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
    object["reason"] = verdict.reason.empty() ? Json() : Json(verdict.reason);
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

}  // namespace

int run_verify(const Options& options) {
  const std::vector<ManifestGroup> groups = load_groups(options);
  if (!options.junit.empty()) {
    check_output(options.junit);
    check_not_an_input(options.junit, options.files);
  }

  catch_interrupts();
  std::vector<Verdict> verdicts;
  std::string lines;
  bool has_results = false;
  std::exception_ptr failure;
  for (const auto& [own, name, workload] : groups) {
    const JobOutcome outcome =
        interrupt_signal() == 0 ? check_winners(own, workload) : JobOutcome{};
    const std::vector<Verdict> judged = judge_all(own, workload, outcome);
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
    std::cerr << note_on_missing_database(options);
  }
  if (!options.junit.empty()) {
    const std::string xml = junit_xml(verdicts, seconds_used(options));
    replace_file(options.junit, [&](const std::filesystem::path& path) { write_file(path, xml); });
  }
  if (failure) std::rethrow_exception(failure);
  return exit_status(verdicts);
}

}  // namespace kerntune::cli
