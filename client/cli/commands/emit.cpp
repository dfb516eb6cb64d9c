#include "client/cli/commands/emit.h"

#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "client/cli/input/workload.h"
#include "client/cli/output/files.h"
#include "client/cli/output/launch_file.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/c_compiler.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

std::optional<DeviceKind> kind_of_file(const std::string& output) {
  const fs::path suffix = fs::path(output).extension();
  if (suffix == ".c" || suffix == ".so") return DeviceKind::cpu;
  if (suffix == ".cu") return DeviceKind::cuda;
  if (suffix == ".cl") return DeviceKind::opencl;
  return std::nullopt;
}

// The files that -o stands for: none for standard output, and for OpenCL its launches as well.
std::vector<fs::path> output_files(const EmitOptions& options) {
  if (options.output == "-") return {};
  const fs::path output = options.output;
  if (output.extension() != ".cl") return {output};
  return {output, fs::path(output).replace_extension(".json")};
}

void check_outputs(const EmitOptions& options) {
  std::vector<std::string> inputs = options.kernels.files;
  inputs.push_back(options.store.db);
  std::set<fs::path> written;
  for (const fs::path& output : output_files(options)) {
    check_output(output, inputs);
    written.insert(fs::weakly_canonical(fs::absolute(output)));
    // The user did not name this file, and a kernel or a space may have its name.
    if (output != options.output && fs::exists(output) && fs::file_size(output) > 0 &&
        read_input(output).find("\"launches\"") == std::string::npos) {
      throw InputError(fmt::format("-o {} would overwrite {}, which is not a list of launches",
                                   options.output, output.string()));
    }
  }
  for (const std::string& extra : {options.header, options.flags_file}) {
    if (extra.empty()) continue;
    check_output(extra, inputs);
    if (!written.insert(fs::weakly_canonical(fs::absolute(extra))).second) {
      throw InputError(fmt::format("{} is named for two outputs", extra));
    }
  }
}

const std::string& symbol_of(const EmitOptions& options, const Kernel& kernel) {
  return options.symbol.empty() ? kernel.name : options.symbol;
}

void write_outputs(const EmitOptions& options, const Program& program, const Kernel& kernel,
                   const Target& target) {
  if (!options.header.empty() && target.kind == DeviceKind::opencl) {
    throw InputError("OpenCL source exports nothing, so it has no --header");
  }
  const std::string& symbol = symbol_of(options, kernel);
  const std::string source = export_source(program, kernel, symbol, target.kind);
  if (options.output == "-") std::cout << source;
  for (const fs::path& output : output_files(options)) {
    if (output.extension() == ".so") {
      replace_file(output,
                   [&](const fs::path& path) { build_shared_library(source, target, path); });
    } else {
      write_file(output, output.extension() == ".json" ? launch_file_text(program, kernel, target)
                                                       : source);
    }
  }
  if (!options.header.empty())
    write_file(options.header, export_header(kernel, symbol, target.kind));
  if (!options.flags_file.empty()) {
    write_file(options.flags_file, fmt::format("{}\n", fmt::join(target.flags, "\n")));
  }
}

void write_untimed(const EmitOptions& options, const Kernel& kernel) {
  const Target target = untimed_target(options.target);
  const std::string schedule = options.schedule.empty()
                                   ? KernelSearch(kernel, target, {}).baseline().schedule
                                   : positional_schedule(kernel, options.schedule);
  write_outputs(options, generate(kernel, target, schedule), kernel, target);
}

KernelResult stored_winner(const EmitOptions& options, const Kernel& kernel) {
  // Nothing can have been measured here for another machine's device.
  if (options.fallback && options.store.server.empty() && !is_local_device(options.target.device))
    return {};
  const Connection connection(options.store, options.target);
  KernelResult winner =
      connection.client().lookup({{kernel}, connection.target(), /*include_program=*/true})[0];
  // An older daemon serves code that may give wrong values.
  if (winner.program && winner.generator < kOldestTrustedGenerator) {
    winner.program =
        generate(kernel, winner.target.value(), positional_schedule(kernel, winner.schedule));
    winner.stale = true;
  }
  return winner;
}

int run_emit(const EmitOptions& options) {
  check_outputs(options);
  const Workload workload = load_workload(options.kernels);
  if (workload.kernels.size() != 1) {
    throw InputError(
        fmt::format("emit writes one kernel, but {} are selected: {}; pick one with --kernel, and "
                    "give --set one value for each size",
                    workload.kernels.size(), listed(workload.labels)));
  }
  if (workload.kernels.front()->source() != nullptr) return emit_source(options, workload);
  if (!options.format.empty()) throw InputError("--format is for a T1 file");
  if (options.output != "-" && !kind_of_file(options.output)) {
    throw InputError(fmt::format(
        "-o takes a .c, .so, .cu or .cl file, or - for standard output, not '{}'", options.output));
  }
  const Kernel& kernel = workload.kernels.front()->formula();
  // Refuses a name that would clash, before any slow work.
  export_source({}, kernel, symbol_of(options, kernel),
                DeviceSelector(options.target.device).kind().value_or(DeviceKind::cpu));

  if (options.heuristic || !options.schedule.empty()) {
    write_untimed(options, kernel);
    return kExitDone;
  }

  const KernelResult winner = stored_winner(options, kernel);
  if (!winner.program && options.fallback) {
    write_untimed(options, kernel);
    std::cerr << fmt::format("{} is not in the cache, so it has the heuristic's schedule\n",
                             workload.labels.front());
    return kExitDone;
  }
  if (!winner.program || !winner.target) {
    print_error(describe_miss(workload.labels.front(), winner) +
                "\nrun `kerntune tune` with the same options first, or emit with --heuristic");
    return kExitNotCached;
  }
  write_outputs(options, *winner.program, kernel, *winner.target);
  if (winner.stale) {
    std::cerr << "this winner is stale, so its code may not be what was timed; `tune` renews it\n";
  }
  return kExitDone;
}

}  // namespace

void add_emit(Command root) {
  const auto options = std::make_shared<EmitOptions>();
  root.add("emit", "Write a kernel's winner as code, a library or a header of values", run_emit,
           options)
      .with(kernel_options, options->kernels)
      .text("-o,--output", "OUT",
            "A .c, .so, .cu or .cl file; for T1, .h or .json; - is standard output",
            options->output)
      .required()
      .then([options] {
        const std::string& output = options->output;
        if (const auto kind = kind_of_file(output)) options->target.require(*kind, "-o " + output);
      })
      .text("--format", "header|t4|kernel-tuner",
            "For a T1 file (default: header, or t4 for a .json)", options->format)
      .text("--symbol", "NAME", "Name the exported function (default: the kernel's name)",
            options->symbol)
      .text("--header", "FILE", "Also write a header that declares the exports", options->header)
      .text("--flags-file", "FILE", "Also write the flags that were timed, for `cc @FILE`",
            options->flags_file)
      .with(schedule_option, options->schedule)
      .flag("--heuristic", "Use the schedule that needs no search", options->heuristic)
      .excludes("--schedule")
      .flag("--fallback", "Use that schedule only if no winner is stored", options->fallback)
      .with(store_options, options->store)
      .with(target_options, options->target)
      .examples({"gemm.kern -o gemm.so", "gemm.kern -o gemm.cl", "blur.json -o blur_tuned.h",
                 "gemm.kern --heuristic --device cuda:sm_90 -o gemm.cu"});
}

}  // namespace kerntune::cli
