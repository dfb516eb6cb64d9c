#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/files.h"
#include "client/cli/local_target.h"
#include "client/cli/log.h"
#include "client/cli/report.h"
#include "client/cli/workload.h"
#include "tuner/base/error.h"
#include "tuner/search/kernel_search.h"
#include "worker/device/c_compiler.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

enum class Format : uint8_t { c_on_standard_output, c_file, shared_library };

Format checked_output(const Options& options) {
  if (options.output == "-") return Format::c_on_standard_output;
  std::vector<std::string> inputs = options.files;
  inputs.push_back(options.db);
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (fs::equivalent(input, options.output, missing)) {
      throw InputError(fmt::format("-o {} would overwrite the input {}", options.output, input));
    }
  }
  const fs::path extension = fs::path(options.output).extension();
  if (extension == ".cu" || extension == ".cl") {
    throw InputError(
        fmt::format("cannot write {}: only CPUs are supported in this version; emit .c or .so",
                    options.output));
  }
  if (extension != ".c" && extension != ".so") {
    throw InputError(fmt::format("-o takes a .c or .so file, or - for standard output, not '{}'",
                                 options.output));
  }
  check_output(options.output);
  return extension == ".c" ? Format::c_file : Format::shared_library;
}

void write_output(const std::string& source, const Target& target, Format format,
                  const fs::path& output) {
  if (format == Format::c_on_standard_output) {
    std::cout << source;
  } else if (format == Format::c_file) {
    replace_file(output, [&](const fs::path& path) { write_file(path, source); });
  } else {
    replace_file(output, [&](const fs::path& path) { build_shared_library(source, target, path); });
  }
}

KernelResult stored_winner(const Options& options, const Kernel& kernel) {
  const Connection connection(options, Connection::Purpose::read);
  return connection.client().lookup({{kernel}, connection.target(), /*include_program=*/true})[0];
}

}  // namespace

int run_emit(const Options& options) {
  const Format format = checked_output(options);
  const Workload workload = load_workload(options);
  if (workload.kernels.size() != 1) {
    throw InputError(
        fmt::format("emit writes one kernel, but {} are selected: {}; pick one with --kernel, and "
                    "give --set one value for each size",
                    workload.kernels.size(), listed(workload.labels)));
  }
  const Kernel& kernel = workload.kernels.front();
  const std::string& symbol = options.symbol.empty() ? kernel.name : options.symbol;
  export_source({}, kernel, symbol);  // Refuses a name that would clash, before any slow work.

  if (options.heuristic || !options.schedule.empty()) {
    const Target target = untimed_target(options);
    const std::string schedule = options.heuristic
                                     ? KernelSearch(kernel, target, {}).baseline().schedule
                                     : positional_schedule(kernel, options.schedule);
    write_output(export_source(generate(kernel, target, schedule), kernel, symbol), target, format,
                 options.output);
    return kExitDone;
  }

  const KernelResult winner = stored_winner(options, kernel);
  if (!winner.program || !winner.target) {
    print_error(describe_miss(workload.labels.front(), winner) +
                "\nrun `kerntune tune` with the same options first, or emit with --heuristic");
    return kExitNotCached;
  }
  write_output(export_source(*winner.program, kernel, symbol), *winner.target, format,
               options.output);
  if (winner.stale) {
    std::cerr << "this winner is from an older kerntune; `tune --retune` may find a faster one\n";
  }
  return kExitDone;
}

}  // namespace kerntune::cli
