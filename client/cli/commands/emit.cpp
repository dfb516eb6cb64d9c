#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "client/cli/input/workload.h"
#include "client/cli/output/launch_file.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/tunable/kernel_search.h"
#include "worker/device/c_compiler.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

// The files that -o stands for: none for standard output, and for OpenCL its launches as well.
std::vector<fs::path> output_files(const Options& options) {
  if (options.output == "-") return {};
  const fs::path output = options.output;
  if (output.extension() != ".cl") return {output};
  return {output, fs::path(output).replace_extension(".json")};
}

void check_outputs(const Options& options) {
  std::vector<std::string> inputs = options.files;
  inputs.push_back(options.db);
  for (const fs::path& output : output_files(options)) {
    check_not_an_input(output, inputs);
    check_output(output);
    // The user did not name this file, and a kernel or a space may have its name.
    if (output != options.output && fs::exists(output) && fs::file_size(output) > 0 &&
        read_input(output).find("\"launches\"") == std::string::npos) {
      throw InputError(fmt::format("-o {} would overwrite {}, which is not a list of launches",
                                   options.output, output.string()));
    }
  }
  std::set<fs::path> written;
  for (const fs::path& output : output_files(options))
    written.insert(fs::weakly_canonical(fs::absolute(output)));
  for (const std::string& extra : {options.header, options.flags_file}) {
    if (extra.empty()) continue;
    check_not_an_input(extra, inputs);
    check_output(extra);
    if (!written.insert(fs::weakly_canonical(fs::absolute(extra))).second) {
      throw InputError(fmt::format("{} is named for two outputs", extra));
    }
  }
}

const std::string& symbol_of(const Options& options, const Kernel& kernel) {
  return options.symbol.empty() ? kernel.name : options.symbol;
}

void write_outputs(const Options& options, const Program& program, const Kernel& kernel,
                   const Target& target) {
  if (!options.header.empty() && target.kind == DeviceKind::opencl) {
    throw InputError("OpenCL source exports nothing, so it has no --header");
  }
  const std::string& symbol = symbol_of(options, kernel);
  const std::string source = export_source(program, kernel, symbol, target.kind);
  if (options.output == "-") std::cout << source;
  for (const fs::path& output : output_files(options)) {
    replace_file(output, [&](const fs::path& path) {
      if (output.extension() == ".so") {
        build_shared_library(source, target, path);
      } else if (output.extension() == ".json") {
        write_file(path, launch_file_text(program, kernel, target));
      } else {
        write_file(path, source);
      }
    });
  }
  const auto write = [](const std::string& file, const std::string& text) {
    replace_file(file, [&](const fs::path& path) { write_file(path, text); });
  };
  if (!options.header.empty()) write(options.header, export_header(kernel, symbol, target.kind));
  if (!options.flags_file.empty()) {
    write(options.flags_file, fmt::format("{}\n", fmt::join(target.flags, "\n")));
  }
}

void write_untimed(const Options& options, const Kernel& kernel) {
  const Target target = untimed_target(options);
  const std::string schedule = options.schedule.empty()
                                   ? KernelSearch(kernel, target, {}).baseline().schedule
                                   : positional_schedule(kernel, options.schedule);
  write_outputs(options, generate(kernel, target, schedule), kernel, target);
}

KernelResult stored_winner(const Options& options, const Kernel& kernel) {
  // Nothing can have been measured here for another machine's device.
  if (options.fallback && options.server.empty() && !is_local_device(options.device)) return {};
  const Connection connection(options, Connection::Purpose::read);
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

}  // namespace

int run_emit(const Options& options) {
  check_outputs(options);
  const Workload workload = load_workload(options);
  if (workload.kernels.size() != 1) {
    throw InputError(
        fmt::format("emit writes one kernel, but {} are selected: {}; pick one with --kernel, and "
                    "give --set one value for each size",
                    workload.kernels.size(), listed(workload.labels)));
  }
  const Kernel& kernel = workload.kernels.front();
  // Refuses a name that would clash, before any slow work.
  export_source({}, kernel, symbol_of(options, kernel),
                DeviceSelector(options.device).kind().value_or(DeviceKind::cpu));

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

}  // namespace kerntune::cli
