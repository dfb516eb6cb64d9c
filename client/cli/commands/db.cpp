#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/input/files.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "db/backup.h"
#include "server/cache/unban.h"
#include "tuner/base/error.h"
#include "tuner/base/figures.h"
#include "tuner/kernel/key.h"

namespace kerntune::cli {
namespace {

std::string counts_text(const ResultCounts& counts) {
  return fmt::format("{}, {} search{} and {}", counted(counts.winners, "winner"), counts.searches,
                     counts.searches == 1 ? "" : "es", counted(counts.trials, "trial"));
}

Json counts_json(const ResultCounts& counts) {
  return {{"winners", counts.winners}, {"searches", counts.searches}, {"trials", counts.trials}};
}

std::string megabytes(int64_t bytes) { return fmt::format("{:.1f} MB", bytes / 1e6); }

ResultCounts export_to(std::ostream& out, const Options& options, const std::string& database) {
  ExportOptions settings = options.exported;
  settings.warn = print_warning;
  return export_results(database, out, settings);
}

ResultCounts export_to_file(const Options& options, const std::string& database) {
  check_output(options.operand);
  check_not_an_input(options.operand, {database, database + "-wal", database + "-shm"});
  if (is_sqlite_file(options.operand)) {
    throw InputError(
        fmt::format("{0} is a database, which the export would overwrite; to export it, "
                    "give --db {0}",
                    options.operand));
  }
  ResultCounts counts;
  replace_file(options.operand, [&](const std::filesystem::path& path) {
    std::ofstream file(path, std::ios::binary);
    counts = export_to(file, options, database);
    file.close();
    if (!file) throw Error(std::strerror(errno));
  });
  return counts;
}

ImportReport import_from(const std::string& path, const std::string& database) {
  if (path == "-") {
    // Otherwise each character is a call into the C library.
    std::ios::sync_with_stdio(false);
    return import_results(database, std::cin, "standard input");
  }
  std::ifstream file = open_input(path);
  return import_results(database, file, path);
}

}  // namespace

int run_db_export(const Options& options) {
  const std::string database = existing_database(options);
  const ResultCounts counts = options.operand.empty() || options.operand == "-"
                                  ? export_to(std::cout, options, database)
                                  : export_to_file(options, database);
  std::cerr << fmt::format("exported {} from {}\n", counts_text(counts), database);
  return kExitDone;
}

int run_db_import(const Options& options) {
  const ImportReport report = import_from(options.operand, database_path(options));
  if (options.json) {
    std::cout << json_line({{"read", counts_json(report.read)},
                            {"added", counts_json(report.added)},
                            {"skipped", report.skipped},
                            {"impossible", report.impossible},
                            {"banned", report.banned}});
    return kExitDone;
  }
  std::cout << fmt::format("read {}\nadded {}\n", counts_text(report.read),
                           counts_text(report.added));
  if (report.skipped > 0) {
    std::cout << fmt::format("skipped {} from another version of kerntune\n",
                             counted(report.skipped, "record"));
  }
  if (report.impossible > 0) {
    std::cout << fmt::format("refused {} with an impossible time\n",
                             counted(report.impossible, "record"));
  }
  if (report.banned > 0) {
    std::cout << fmt::format("held back {} with a banned schedule; see `kerntune db unban`\n",
                             counted(report.banned, "winner"));
  }
  return kExitDone;
}

int run_db_backup(const Options& options) {
  const int64_t bytes = back_up_database(existing_database(options), options.operand);
  std::cout << (options.json ? json_line({{"file", options.operand}, {"bytes", bytes}})
                             : fmt::format("wrote {} ({})\n", options.operand, megabytes(bytes)));
  return kExitDone;
}

int run_db_prune(const Options& options) {
  const PruneReport report = prune_results(existing_database(options), options.prune);
  if (options.json) {
    std::cout << json_line({{"removed", counts_json(report.removed)},
                            {"dry_run", options.prune.dry_run},
                            {"bytes_before", report.bytes_before},
                            {"bytes_after", report.bytes_after}});
  } else if (options.prune.dry_run) {
    std::cout << fmt::format("would remove {}\n", counts_text(report.removed));
  } else {
    std::cout << fmt::format("removed {}; the database went from {} to {}\n",
                             counts_text(report.removed), megabytes(report.bytes_before),
                             megabytes(report.bytes_after));
  }
  return kExitDone;
}

int run_db_unban(const Options& options) {
  UnbanOptions settings{.device = options.unbanned_device};
  if (!options.files.empty()) {
    std::set<std::string>& keys = settings.kernel_keys.emplace();
    for (const ManifestGroup& group : load_groups(options)) {
      for (const Kernel& kernel : group.workload.kernels) keys.insert(kernel_key(kernel));
    }
  } else if (!options.kernels.empty() || !options.sweeps.empty()) {
    throw InputError("--kernel and --set need a kernel file");
  }
  const UnbanReport report = lift_bans(existing_database(options), settings);
  if (options.json) {
    std::cout << json_line({{"schedules", report.schedules}, {"winners", report.winners}});
    return kExitDone;
  }
  std::cout << fmt::format("unbanned {} and restored {}\n", counted(report.schedules, "schedule"),
                           counted(report.winners, "winner"));
  if (report.winners > 0) std::cerr << "check what was restored with `kerntune verify`\n";
  return kExitDone;
}

}  // namespace kerntune::cli
