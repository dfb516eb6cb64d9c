#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/emit.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "client/cli/output/files.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "client/cli/output/trial_files.h"
#include "tuner/base/printable.h"
#include "tuner/base/text.h"
#include "tuner/source/configuration.h"
#include "tuner/source/solver.h"

namespace kerntune::cli {
namespace {

constexpr std::string_view kHeaderMark = "/* Written by kerntune for ";
constexpr int kLongestMark = 64;

std::string format_of(const EmitOptions& options) {
  if (options.format == "header" || options.format == "t4" || options.format == "kernel-tuner") {
    return options.format;
  }
  if (!options.format.empty()) {
    throw InputError(
        fmt::format("--format takes header, t4 or kernel-tuner, not '{}'", options.format));
  }
  const auto ends_in = [&](const char* suffix) { return has_suffix(options.output, suffix); };
  if (ends_in(".json")) return "t4";
  if (options.output == "-" ||
      std::ranges::any_of(std::array{".h", ".hpp", ".cuh", ".inc"}, ends_in))
    return "header";
  throw InputError(
      fmt::format("for a T1 file, -o takes a header (.h) or results (.json), or - for standard "
                  "output, not '{}'",
                  options.output));
}

// Both kinds of output are likely to lie among the user's own files with the same suffix.
void write(const EmitOptions& options, const std::string& text) {
  if (options.output == "-") return void(std::cout << text);
  if (std::error_code error; std::filesystem::is_regular_file(options.output, error)) {
    std::string start(kLongestMark, ' ');
    start.resize(open_input(options.output).read(start.data(), kLongestMark).gcount());
    const auto has = [&](std::string_view mark) { return start.find(mark) != std::string::npos; };
    if (!start.empty() && !has(kHeaderMark) && !has("\"schema_version\"") &&
        !has("\"device_name\"")) {
      throw InputError(fmt::format(
          "-o would overwrite {}, which is not a header of kerntune's or a file of results",
          options.output));
    }
  }
  write_file(options.output, text);
}

void write_header(const EmitOptions& options, const SourceKernel& source,
                  const Configuration& configuration, std::string origin) {
  if (!source.options.empty()) {
    origin += fmt::format("\n   Compile with: {}",
                          printable(fmt::to_string(fmt::join(source.options, " "))));
  }
  std::ranges::replace(origin, '*', ' ');
  write(options, fmt::format("{}{}: {} */\n{}", kHeaderMark, source.name(), origin,
                             header_of(source, configuration)));
}

int report_miss(const Workload& workload, const KernelResult& result) {
  print_error(describe_miss(workload.labels.front(), result) +
              "\nrun `kerntune tune` with the same options first");
  return kExitNotCached;
}

int emit_header(const EmitOptions& options, const Workload& workload, const TargetOptions& target) {
  const Tunable& kernel = workload.kernels.front();
  const SourceKernel& source = *kernel->source();
  if (!options.schedule.empty()) {
    const std::string text = kernel->checked({}, {options.schedule}).schedule;
    write_header(options, source, parse_configuration(source, text),
                 "a given configuration, unmeasured");
    return kExitDone;
  }
  // Nothing can have been measured here for another machine's device.
  const bool is_foreign =
      options.fallback && options.store.server.empty() && !is_local_device(target.device);
  if (!options.heuristic && !is_foreign) {
    const Connection connection(options.store, target);
    const KernelResult winner = connection.client().lookup({{kernel}, connection.target()})[0];
    if (winner.status == ResultStatus::found) {
      write_header(options, source, parse_configuration(source, winner.schedule),
                   "tuned on " + describe(winner.target.value()));
      return kExitDone;
    }
    if (!options.fallback) return report_miss(workload, winner);
  }
  write_header(options, source, default_configuration(source),
               "its default configuration, unmeasured");
  if (!options.heuristic) {
    std::cerr << fmt::format("{} is not in the cache, so it has its default configuration\n",
                             workload.labels.front());
  }
  return kExitDone;
}

}  // namespace

int emit_source(const EmitOptions& options, const Workload& workload) {
  if (!options.symbol.empty() || !options.header.empty() || !options.flags_file.empty()) {
    throw InputError(
        "--symbol, --header and --flags-file are for formulas; for a T1 file, -o is the header");
  }
  const std::string format = format_of(options);
  const TargetOptions target = target_for(workload, options.target);
  if (format == "header") return emit_header(options, workload, target);
  if (options.heuristic || options.fallback || !options.schedule.empty()) {
    throw InputError("--heuristic, --fallback and --schedule are for a header, not for results");
  }
  const Tunable& kernel = workload.kernels.front();
  const Connection connection(options.store, target);
  const TrialList list = connection.client().list_trials(kernel, connection.target());
  if (list.trials.empty()) return report_miss(workload, {.target = list.target});
  write(options, format == "t4" ? t4_text(kernel, list) : kernel_tuner_cache_text(kernel, list));
  return kExitDone;
}

}  // namespace kerntune::cli
