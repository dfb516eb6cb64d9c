#include "client/cli/commands/emit.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/files.h"
#include "client/cli/output/library.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "server/cache/catalog.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

std::optional<DeviceKind> kind_of_file(const std::string& output, const std::string& device) {
  const fs::path suffix = fs::path(output).extension();
  if (suffix == ".so" && DeviceSelector(device).kind() == DeviceKind::cuda) return DeviceKind::cuda;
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

// Kernels of one name, as `--set` makes them, are told apart by the sizes in which they differ.
std::string symbol_of(const EmitOptions& options, const std::vector<Tunable>& all,
                      const Tunable& kernel) {
  if (all.size() == 1) return options.symbol.empty() ? kernel->name() : options.symbol;
  std::string symbol = options.symbol + kernel->name();
  for (const Size& size : kernel->sizes()) {
    const auto differs = [&](const Tunable& other) {
      return other->name() == kernel->name() && std::ranges::count(other->sizes(), size) == 0;
    };
    if (std::ranges::any_of(all, differs))
      symbol += fmt::format("_{}{}{}", size.name, size.value < 0 ? "m" : "", std::abs(size.value));
  }
  return symbol;
}

void write_outputs(const EmitOptions& options, const std::vector<Export>& exports,
                   const std::vector<KernelResult>& results) {
  const Target& target = results.front().target.value();
  const bool is_built = options.output.ends_with(".so");
  const std::string header =
      options.header.empty() ? "" : export_header(exports, target.kind, is_built);
  // A lone function of fixed sizes is simple enough to call unaided.
  const bool is_lone = exports.size() == 1 && exports[0].kernel.run_time_sizes.empty();
  const std::string contents = target.kind != DeviceKind::opencl && (is_built || !is_lone)
                                   ? contents_source(exports, results, target)
                                   : "";
  if (options.output == "-") std::cout << export_source(exports, target.kind) << contents;
  for (const fs::path& output : output_files(options)) {
    if (is_built) {
      replace_file(output,
                   [&](const fs::path& path) { build_library(exports, contents, target, path); });
    } else {
      write_file(output, output.extension() == ".json"
                             ? launch_file_text(exports, target)
                             : export_source(exports, target.kind) + contents);
    }
  }
  if (!options.header.empty()) write_file(options.header, header);
  if (!options.flags_file.empty()) {
    write_file(options.flags_file, fmt::format("{}\n", fmt::join(target.flags, "\n")));
  }
}

// The forced schedule, or the heuristic's.
Program untimed_program(const KernelPart& part, const Target& target, const std::string& forced) {
  const std::string schedule =
      forced.empty() ? KernelSearch(part.kernel, target, {}).baseline().schedule
                     : positional_schedule(part.kernel->formula(), schedule_for(part, forced));
  return part.kernel->program(target, schedule);
}

std::vector<KernelResult> misses(const Workload& workload, const Target& target) {
  return mapped(workload.kernels,
                [&](const Tunable& kernel) { return missing_result(kernel, 0, target); });
}

// One kernel a call, as the sources of many could pass the limit on a message.
std::vector<KernelResult> stored_winners(const EmitOptions& options, const ManifestGroup& group) {
  std::optional<Connection> connection;
  try {
    connection.emplace(options.store, group.target);
  } catch (const InputError&) {
    // Nothing has been measured for another machine's device.
    if (!options.fallback || !options.store.server.empty() || is_local_device(group.target.device))
      throw;
    return misses(group.workload, untimed_target(group.target));
  }
  return mapped(group.workload.kernels, [&](const Tunable& kernel) {
    return connection->client()
        .lookup({{kernel}, connection->target(), /*include_program=*/true})
        .at(0);
  });
}

// Returns false if it lacks a winner that it needs.
bool add_programs(const EmitOptions& options, const std::string& label, const KernelResult& result,
                  Export& exported) {
  const bool is_untimed = options.heuristic || !options.schedule.empty();
  // A plain schedule for the longest sizes also suits the shorter ones.
  const bool is_whole =
      !options.schedule.empty() && options.schedule.find("->") == std::string::npos;
  const std::vector<KernelPart> parts =
      is_whole ? std::vector{KernelPart{exported.kernel, ""}} : parts_or_whole(exported.kernel);
  for (size_t i = 0; i < parts.size(); ++i) {
    const KernelResult& winner = result.parts.empty() ? result : result.parts.at(i);
    const Kernel& kernel = parts[i].kernel->formula();
    const std::string own = label_of_part(label, parts[i].ranges);
    if (!winner.program && !is_untimed && !options.fallback) {
      print_error(describe_miss(label, result));
      return false;
    }
    const Target& target = result.target.value();
    if (!winner.program) {
      if (!is_untimed)
        std::cerr << own << " is not in the cache, so it has the heuristic's schedule\n";
      exported.parts.push_back({kernel, untimed_program(parts[i], target, options.schedule)});
      continue;
    }
    // An older daemon serves code that may give wrong values.
    const bool is_trusted = winner.generator >= kOldestTrustedGenerator;
    exported.parts.push_back(
        {kernel,
         is_trusted ? *winner.program : untimed_program({kernel, ""}, target, winner.schedule)});
    if (winner.stale || !is_trusted)
      std::cerr
          << own
          << ": this winner is stale, so its code may not be what was timed; `tune` renews it\n";
  }
  return true;
}

int run_emit(const EmitOptions& options) {
  check_outputs(options);
  const std::vector<ManifestGroup> groups = load_groups(options.kernels, options.target);
  if (groups.size() > 1) {
    throw InputError(fmt::format(
        "a library is for one target, but the manifest has {}: {}; write a manifest for each",
        groups.size(), fmt::join(mapped(groups, &ManifestGroup::name), "; ")));
  }
  const ManifestGroup& group = groups.front();
  const Workload& workload = group.workload;
  if (device_of_sources(workload.kernels)) {
    if (workload.kernels.size() == 1) return emit_source(options, workload);
    throw InputError(
        fmt::format("emit writes one T1 kernel, by itself, but {} kernels are selected: {}; pick "
                    "one with --kernel, and "
                    "give --set one value for each size",
                    workload.kernels.size(), listed(workload.labels)));
  }
  if (!options.format.empty()) throw InputError("--format is for a T1 file");
  if (options.output != "-" && !kind_of_file(options.output, "")) {
    throw InputError(fmt::format(
        "-o takes a .c, .so, .cu or .cl file, or - for standard output, not '{}'", options.output));
  }
  if (const auto kind = kind_of_file(options.output, group.target.device))
    TargetOptions(group.target).require(*kind, "-o " + options.output);
  std::vector<Export> exports = mapped(workload.kernels, [&](const Tunable& kernel) {
    return Export{kernel->formula(), symbol_of(options, workload.kernels, kernel)};
  });
  // Before any slow work.
  check_symbols(exports, DeviceSelector(group.target.device).kind().value_or(DeviceKind::cpu));

  std::vector<KernelResult> results = options.heuristic || !options.schedule.empty()
                                          ? misses(workload, untimed_target(group.target))
                                          : stored_winners(options, group);
  // The heuristic's code is not bound to the compiler that a winner was timed with.
  const auto has_winner = [](const KernelResult& one) {
    return one.program || std::ranges::any_of(one.parts, [](const KernelResult& part) {
             return part.program.has_value();
           });
  };
  if (options.fallback && std::ranges::none_of(results, has_winner))
    results = misses(workload, untimed_target(group.target));
  bool is_complete = true;
  for (size_t i = 0; i < exports.size(); ++i)
    is_complete &= add_programs(options, workload.labels[i], results[i], exports[i]);
  if (!is_complete) {
    std::cerr << "run `kerntune tune` with the same options first, or emit with --heuristic\n";
    return kExitNotCached;
  }
  write_outputs(options, exports, results);
  return kExitDone;
}

}  // namespace

void add_emit(Command root) {
  const auto options = std::make_shared<EmitOptions>();
  root.add("emit", "Write winners as code, a library or a header of values", run_emit, options)
      .with(kernel_options, options->kernels)
      .text("-o,--output", "OUT",
            "A .c, .so, .cu or .cl file; for T1, .h or .json; - is standard output",
            options->output)
      .required()
      .then([options] {
        const std::string& output = options->output;
        if (const auto kind =
                kind_of_file(output, options->target.tf32 ? "cuda" : options->target.device))
          options->target.require(*kind, "-o " + output);
      })
      .text("--format", "header|t4|kernel-tuner",
            "For a T1 file (default: header, or t4 for a .json)", options->format)
      .text("--symbol", "NAME", "Name the exported function, or start the names of several",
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
      .examples({"model.kern -o model.so", "manifest.json -o model.c --header model.h",
                 "blur.json -o blur_tuned.h",
                 "gemm.kern --heuristic --device cuda:sm_90 -o gemm.cu"});
}

}  // namespace kerntune::cli
