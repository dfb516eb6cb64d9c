#include <algorithm>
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
#include "tuner/base/lists.h"
#include "tuner/tunable/rival.h"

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

// For each kernel, its counterpart in the file of --against.
using Rivals = std::vector<std::optional<Tunable>>;

// The other file's kernels, with those of the options' sizes that it has.
Workload load_against(const VerifyOptions& options) {
  KernelOptions other{.files = {options.gates.against}};
  const std::vector<ManifestGroup> groups = load_groups(other, options.target);
  const auto has_size = [&](const Sweep& sweep) {
    return std::ranges::any_of(groups[0].workload.kernels, [&](const Tunable& one) {
      return std::ranges::count(one->sizes(), sweep.size, &Size::name) +
                 std::ranges::count(one->formula().run_time_sizes, sweep.size, &RunTimeSize::name) >
             0;
    });
  };
  std::ranges::copy_if(options.kernels.sweeps, std::back_inserter(other.sweeps), has_size);
  Workload all;
  for (const ManifestGroup& group :
       other.sweeps.empty() ? groups : load_groups(other, options.target)) {
    for (size_t i = 0; i < group.workload.kernels.size(); ++i) all.add(group.workload, i);
  }
  return all;
}

Rivals rivals_of(const Workload& workload, const Workload& against) {
  return mapped(workload.kernels, [&](const Tunable& kernel) {
    std::vector<Tunable> namesakes;
    std::ranges::copy_if(against.kernels, std::back_inserter(namesakes),
                         [&](const Tunable& other) { return other->name() == kernel->name(); });
    const std::optional<Rival> rival = rival_among(namesakes, kernel);
    return rival ? std::optional(rival->kernel) : std::nullopt;
  });
}

JobOutcome check_winners(const VerifyOptions& options, const TargetOptions& target,
                         const Workload& workload, const Rivals& rivals) {
  // A job would create the database, and so hide a mistake in its name.
  if (std::error_code error; options.store.server.empty() &&
                             !std::filesystem::exists(database_path(options.store), error) &&
                             !error) {
    const Connection connection(options.store, target);
    return {connection.client().lookup({workload.kernels, connection.target()})};
  }
  TuneRequest request = request_for(workload, options.job);
  request.verify = true;
  for (size_t i = 0; i < rivals.size() && !options.gates.against.empty(); ++i)
    request.against.push_back(rivals[i].value_or(workload.kernels[i]));
  return run_job(options.store, target, workload, std::move(request));
}

// One for every kernel, so that a job that ends early cannot pass for a clean report.
std::vector<Verdict> judge_all(const Gates& gates, const Workload& workload, const Rivals& rivals,
                               const JobOutcome& outcome) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(workload.labels.size());
  for (const std::string& label : workload.labels) {
    verdicts.push_back({label, Kind::unchecked, label + " was not checked"});
  }
  for (const KernelResult& result : outcome.results) {
    verdicts.at(result.index) = judge(gates, workload.labels.at(result.index), result,
                                      !gates.against.empty() && !rivals.at(result.index));
  }
  return verdicts;
}

bool was_timed(const Verdict& verdict) { return verdict.passed() || verdict.kind == Kind::slow; }

bool is_compared(const Verdict& verdict) { return was_timed(verdict) && verdict.compared_ms > 0; }

std::string verdicts_table(const Gates& gates, const std::vector<Verdict>& verdicts) {
  Table table({{"kernel"},
               {"ms", kRight},
               {gates.against.empty() ? "stored ms" : "against ms", kRight},
               {"slowdown", kRight},
               {"verdict"}});
  for (const Verdict& verdict : verdicts) {
    const KernelResult& result = verdict.result;
    const auto if_timed = [&](const std::string& cell) { return was_timed(verdict) ? cell : "-"; };
    table.add({verdict.label, if_timed(figure(result.time_ms)),
               is_compared(verdict) ? figure(verdict.compared_ms) : "-",
               is_compared(verdict) ? gain(result.time_ms, verdict.compared_ms) : "-",
               std::string(name_of(verdict.kind))});
  }
  return table.text();
}

std::string verdicts_json(const Gates& gates, const Workload& workload,
                          const std::vector<Verdict>& verdicts) {
  std::string text;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Verdict& verdict = verdicts[i];
    const KernelResult& result = verdict.result;
    Json object = result_json(workload.kernels[i], result);
    object["stored_ms"] = was_timed(verdict) ? Json(result.stored_ms) : Json();
    if (!gates.against.empty())
      object["against_ms"] = is_compared(verdict) ? Json(verdict.compared_ms) : Json();
    object["slowdown"] = is_compared(verdict) ? Json(result.time_ms / verdict.compared_ms) : Json();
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
  const Workload against = options.gates.against.empty() ? Workload{} : load_against(options);
  if (!options.junit.empty()) check_output(options.junit, options.kernels.files);

  catch_interrupts();
  std::vector<Verdict> verdicts;
  std::string lines;
  bool has_results = false;
  std::exception_ptr failure;
  for (const auto& [target, name, whole] : groups) {
    Workload workload = in_parts(whole);
    workload.data.insert(against.data.begin(), against.data.end());
    const Rivals rivals = rivals_of(workload, against);
    const JobOutcome outcome =
        interrupt_signal() == 0 ? check_winners(options, target, workload, rivals) : JobOutcome{};
    const std::vector<Verdict> judged = judge_all(options.gates, workload, rivals, outcome);
    verdicts.insert(verdicts.end(), judged.begin(), judged.end());
    lines += verdicts_json(options.gates, workload, judged);
    has_results |= !outcome.results.empty();
    if (!failure) failure = outcome.failure;
  }
  if (has_results) {
    std::cout << (options.json ? lines : verdicts_table(options.gates, verdicts)) << std::flush;
    for (const Verdict& verdict : verdicts) {
      if (!verdict.reason.empty()) std::cerr << verdict.reason + '\n';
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
      .text("--against", "FILE", "Race each winner against that of its namesake in this file",
            options->gates.against)
      .value("--max-slowdown", "FACTOR",
             "Fail if a kernel takes over this times its stored or rival's time",
             options->gates.max_slowdown, parse_ratio)
      .value("--max-time", "TIME", "Fail if a kernel takes longer than this",
             options->gates.max_time_ms, parse_milliseconds)
      .text("--junit", "FILE", "Also write the verdicts as JUnit XML", options->junit)
      .with(job_options, options->job)
      .with(reconnect_option, options->store)
      .json(options->json)
      .examples({"model.kern --max-slowdown 1.15 --junit report.xml", "gemm.kern --max-time 8ms",
                 "manifest.json --against base/manifest.json --max-slowdown 1.3"});
}

}  // namespace kerntune::cli
