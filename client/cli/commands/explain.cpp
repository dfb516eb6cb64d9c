#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/connection/test_gaps.h"
#include "client/cli/input/space_file.h"
#include "client/cli/input/workload.h"
#include "client/cli/output/source_tables.h"
#include "client/cli/output/table.h"
#include "proto/kernel_json.h"
#include "tuner/base/figures.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/source/configuration.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/source_build.h"
#include "worker/gpu/nvrtc.h"

namespace kerntune::cli {
namespace {

struct ExplainOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  TuningOptions search;
  bool json = false;
};

// What the cache holds for one kernel.
struct History {
  Target target;
  KernelResult winner;
  std::vector<TrialRecord> trials;
};

std::vector<History> read_histories(const ExplainOptions& options, const Workload& workload) {
  const TargetOptions wanted = target_for(workload, options.target);
  // Nothing can have been measured here for another machine's device.
  if (options.store.server.empty() && !is_local_device(wanted.device)) {
    return std::vector<History>(workload.kernels.size(), {.target = untimed_target(wanted)});
  }
  const Connection connection(options.store, wanted);
  std::vector<History> histories;
  for (KernelResult& winner : connection.client().lookup({workload.kernels, connection.target()})) {
    TrialList list =
        connection.client().list_trials(workload.kernels[winner.index], connection.target());
    Target target = winner.target ? *winner.target : untimed_target(wanted);
    histories.push_back({std::move(target), std::move(winner), std::move(list.trials)});
  }
  return histories;
}

// As for `tune`, a knob applies to the kernels that have it. One that none has is left in, so that
// explain() refuses it and lists those that exist.
std::vector<KnobChoices> space_per_kernel(const KnobChoices& space, const Workload& workload,
                                          const Target& target) {
  std::vector<KnobChoices> spaces(workload.kernels.size());
  KnobChoices unknown = space;
  for (size_t i = 0; i < spaces.size(); ++i) {
    const CandidateSpace whole = workload.kernels[i]->candidates(target, {});
    for (const Knob& knob : whole.named_knobs) {
      if (const auto given = space.find(knob.name); given != space.end()) spaces[i].insert(*given);
      unknown.erase(knob.name);
    }
  }
  spaces.front().merge(unknown);
  return spaces;
}

std::string section(std::string_view title, std::string_view body) {
  return fmt::format("== {} ==\n{}{}\n", title, body, body.ends_with('\n') ? "" : "\n");
}

std::string knobs_text(const std::vector<Knob>& knobs, const KnobValues& chosen) {
  if (knobs.empty()) return "none";
  Table table({{"knob"}, {"chosen", kRight}, {"values"}});
  for (const Knob& knob : knobs) {
    const auto value = chosen.find(knob.name);
    table.add({knob.name, value == chosen.end() ? "-" : std::to_string(value->second),
               fmt::format("{}", fmt::join(knob.values, " "))});
  }
  return table.text();
}

std::string trials_text(const std::vector<TrialRecord>& trials) {
  if (trials.empty()) return "none are stored";
  Table table({{"trial", kRight}, {"phase"}, {"outcome"}, {"ms", kRight}, {"schedule"}});
  std::string reasons;
  for (size_t i = 0; i < trials.size(); ++i) {
    const Measurement& measured = trials[i].measurement;
    table.add({std::to_string(i + 1), std::string(name_of(trials[i].phase)),
               fmt::format("{}{}", name_of(measured.outcome), trials[i].stale ? " (stale)" : ""),
               measured.ok() ? figure(measured.time_ms) : "-", trials[i].schedule});
    if (!measured.message.empty() && measured.outcome != Outcome::too_slow) {
      reasons += fmt::format("trial {}: {}\n", i + 1, measured.message);
    }
  }
  return table.text() + reasons;
}

std::string try_nvrtc(const SourceKernel& source, const Program& program,
                      const Target& target) try {
  const BuildFolder folder;
  const OwnCode own = SourceBuild(source, target, folder.path()).own_code(program);
  const CudaBinary binary = Nvrtc().compile(program.source, {}, own);
  return binary.ok() ? "it compiles for " + target.isa : "it does not compile:\n" + binary.log;
} catch (const Error& error) {
  return fmt::format("not tried: {}", error.what());
}

struct Shown {
  std::string origin;
  std::string schedule;  // Positional.
  KnobValues config;     // Named.
};

Shown schedule_to_show(const ExplainOptions& options, const Kernel& kernel, const Target& target,
                       const KernelResult& winner) {
  if (!options.search.schedule.empty()) {
    return {"forced by --schedule", positional_schedule(kernel, options.search.schedule), {}};
  }
  // Today's passes do not describe the code that an older generator made.
  if (winner.status == ResultStatus::found && !winner.stale) {
    return {fmt::format("the stored winner, {} ms", figure(winner.time_ms)),
            positional_schedule(kernel, winner.schedule), winner.config};
  }
  const Candidate baseline = KernelSearch(kernel, target, {}).baseline();
  return {fmt::format("the heuristic's, as {}",
                      winner.stale ? "the stored winner is stale" : "no winner is stored"),
          baseline.schedule, Tunable(kernel)->named(baseline).config};
}

std::string explanation_text(const ExplainOptions& options, const KnobChoices& space,
                             const Kernel& kernel, const History& history) {
  const Target& target = history.target;
  const Shown shown = schedule_to_show(options, kernel, target, history.winner);
  const Explanation explanation =
      explain(kernel, target, space, shown.schedule, options.search.named_space);

  std::string text = fmt::format("{}key: {}\ntarget: {}\n\n", print_kernel(kernel),
                                 kernel_key(kernel), describe(target));
  text += section("Knobs", knobs_text(explanation.knobs, shown.config));
  text += section("Schedule: " + shown.origin, named_schedule(kernel, shown.schedule));
  if (!explanation.tensor_cores.empty()) text += section("Tensor cores", explanation.tensor_cores);
  for (const Explanation::Pass& pass : explanation.passes) {
    text += section("Loop nest after " + pass.name, pass.loop_nest);
  }
  return text + section("Trials", trials_text(history.trials));
}

std::string source_text(const ExplainOptions& options, const KnobChoices& space,
                        const Tunable& kernel, const History& history) {
  const SourceKernel& source = *kernel->source();
  const Target& target = history.target;
  const CandidateSpace all =
      kernel->candidates(target, {.space = space,
                                  .schedule = options.search.schedule,
                                  .named_space = options.search.named_space});
  Shown shown{"the default, as no winner is stored", all.baseline.schedule};
  if (all.forced) {
    shown = {"forced by --schedule", all.forced->schedule};
  } else if (history.winner.status == ResultStatus::found) {
    shown = {fmt::format("the stored winner, {} ms", figure(history.winner.time_ms)),
             history.winner.schedule};
  }
  const Configuration configuration = parse_configuration(source, shown.schedule);
  std::string text =
      fmt::format("{}key: {}\ntarget: {}\n\n", summary_of(source), kernel->key(), describe(target));
  text += section("Parameters", parameters_table(source, configuration));
  text += section("Arguments", arguments_table(source));
  text += section("Configuration: " + shown.origin,
                  shown.schedule + "\n\n" + header_of(source, configuration));
  // This needs no GPU, so a file can be tried before it goes to a farm.
  if (target.kind == DeviceKind::cuda) {
    text += section("NVRTC", try_nvrtc(source, kernel->program(target, shown.schedule), target));
  }
  return printable_lines(text) + section("Trials", trials_text(history.trials));
}

int run_explain(const ExplainOptions& options) {
  Workload workload = load_workload(options.kernels);
  if (options.json) {
    for (const Tunable& kernel : workload.kernels) {
      std::cout << (kernel->source() != nullptr ? kernel->text()
                                                : kernel_to_json(kernel->formula()))
                << '\n';
    }
    return kExitDone;
  }
  warn_of_test_gaps(workload);
  // A schedule for the longest sizes also suits the shorter ones.
  if (options.search.schedule.empty()) workload = in_parts(std::move(workload));
  const KnobChoices space = read_space(options.search.space_file);
  const std::vector<History> histories = read_histories(options, workload);
  const std::vector<KnobChoices> spaces = space_per_kernel(space, workload, histories[0].target);
  for (size_t i = 0; i < histories.size(); ++i) {
    std::cout << fmt::format(
        "== Kernel {} ==\n{}", workload.labels[i],
        workload.kernels[i]->source() != nullptr
            ? source_text(options, spaces[i], workload.kernels[i], histories[i])
            : explanation_text(options, spaces[i], workload.kernels[i]->formula(), histories[i]));
  }
  return kExitDone;
}

}  // namespace

void add_explain(Command root) {
  const auto options = std::make_shared<ExplainOptions>();
  root.add("explain", "Show a kernel's AST, knobs, schedule, loops and trials", run_explain,
           options)
      .with(kernel_options, options->kernels)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .with(space_option, options->search)
      .with(schedule_option, options->search.schedule)
      .flag("--json", "Print only the AST, as a .json kernel", options->json)
      .examples({"gemm.kern", "gemm.kern --device cuda:sm_90 --space kopt",
                 "gemm.kern --json > gemm.json"});
}

}  // namespace kerntune::cli
