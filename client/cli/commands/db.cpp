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
#include "client/cli/output/files.h"
#include "client/cli/output/log.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "db/backup.h"
#include "server/cache/export_import.h"
#include "server/cache/prune.h"
#include "server/cache/unban.h"
#include "tuner/base/error.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

struct DbOptions {
  StoreOptions store;
  std::string file;     // Of export, import and backup.
  bool trials = false;  // Of export.
  PruneOptions prune;
  UnbanOptions unban;
  KernelOptions kernels;  // Of unban.
  bool json = false;
};

double parse_age(std::string_view option, std::string_view age) {
  // A bare 30 would be seconds, where days are meant.
  if (age.find_first_of("smhdSMHD") == std::string_view::npos) {
    throw InputError(
        fmt::format("{} takes an age with its unit, such as 90d, not '{}'", option, age));
  }
  return seconds_in(parse_duration(option, age, std::chrono::days(36'500)));
}

std::string counts_text(const ResultCounts& counts) {
  return fmt::format("{}, {} search{} and {}", counted(counts.winners, "winner"), counts.searches,
                     counts.searches == 1 ? "" : "es", counted(counts.trials, "trial"));
}

Json counts_json(const ResultCounts& counts) {
  return {{"winners", counts.winners}, {"searches", counts.searches}, {"trials", counts.trials}};
}

std::string megabytes(int64_t bytes) { return fmt::format("{:.1f} MB", bytes / 1e6); }

ResultCounts export_to(std::ostream& out, const DbOptions& options, const std::string& database) {
  return export_results(database, out, {.trials = options.trials, .warn = print_warning});
}

ResultCounts export_to_file(const DbOptions& options, const std::string& database) {
  check_output(options.file, {database, database + "-wal", database + "-shm"});
  if (is_sqlite_file(options.file)) {
    throw InputError(
        fmt::format("{0} is a database, which the export would overwrite; to export it, "
                    "give --db {0}",
                    options.file));
  }
  ResultCounts counts;
  replace_file(options.file, [&](const std::filesystem::path& path) {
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

int run_db_export(const DbOptions& options) {
  const std::string database = existing_database(options.store);
  const ResultCounts counts = options.file.empty() || options.file == "-"
                                  ? export_to(std::cout, options, database)
                                  : export_to_file(options, database);
  std::cerr << fmt::format("exported {} from {}\n", counts_text(counts), database);
  return kExitDone;
}

int run_db_import(const DbOptions& options) {
  const ImportReport report = import_from(options.file, database_path(options.store));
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

int run_db_backup(const DbOptions& options) {
  const int64_t bytes = back_up_database(existing_database(options.store), options.file);
  std::cout << (options.json ? json_line({{"file", options.file}, {"bytes", bytes}})
                             : fmt::format("wrote {} ({})\n", options.file, megabytes(bytes)));
  return kExitDone;
}

int run_db_prune(const DbOptions& options) {
  const PruneReport report = prune_results(existing_database(options.store), options.prune);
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

int run_db_unban(const DbOptions& options) {
  UnbanOptions settings = options.unban;
  if (!options.kernels.files.empty()) {
    std::set<std::string>& keys = settings.kernel_keys.emplace();
    for (const ManifestGroup& group : load_groups(options.kernels, {})) {
      for (const Tunable& kernel : group.workload.kernels) keys.insert(kernel->key());
    }
  } else if (!options.kernels.names.empty() || !options.kernels.sweeps.empty()) {
    throw InputError("--kernel and --set need a kernel file");
  }
  const UnbanReport report = lift_bans(existing_database(options.store), settings);
  if (options.json) {
    std::cout << json_line({{"schedules", report.schedules}, {"winners", report.winners}});
    return kExitDone;
  }
  std::cout << fmt::format("unbanned {} and restored {}\n", counted(report.schedules, "schedule"),
                           counted(report.winners, "winner"));
  if (report.winners > 0) std::cerr << "check what was restored with `kerntune verify`\n";
  return kExitDone;
}

}  // namespace

void add_db(Command root) {
  const auto options = std::make_shared<DbOptions>();
  PruneOptions& prune = options->prune;
  Command db = root.add("db", "Export, import, back up, prune and unban results");
  db.examples({"export results.jsonl", "import results.jsonl --db tuning.db"});
  db.add("export", "Write the stored results as JSON Lines", run_db_export, options)
      .text("FILE,-o,--output", "", "Where to (default: -, for standard output)", options->file)
      .with(db_file_option, options->store)
      .flag("--trials", "Include every trial", options->trials)
      .examples({"results.jsonl --db tuning.db", "--trials | gzip > results.jsonl.gz"});
  db.add("import", "Merge an export into the database: all of it, or nothing", run_db_import,
         options)
      .operand("FILE", "From `db export`, or - for standard input", options->file)
      .with(db_file_option, options->store)
      .json(options->json)
      .examples({"results.jsonl --db tuning.db"});
  db.add("backup", "Copy the whole database, also while it is in use", run_db_backup, options)
      .text("FILE,-o,--output", "", "The copy", options->file)
      .required()
      .with(db_file_option, options->store)
      .json(options->json)
      .examples({"copy.db --db tuning.db"});
  db.add("prune", "Remove the trials and searches that meet every condition given", run_db_prune,
         options)
      .with(db_file_option, options->store)
      .value("--older-than", "TIME", "Stored longer ago than this, such as 90d",
             prune.older_than_seconds, parse_age)
      .flag("--stale", "From an older kerntune, or no longer believed", prune.stale)
      .text("--device", "DEVICE", "For a matching device, such as cuda:sm_80", prune.device)
      .flag("--trials-only", "Keep the searches, so that tuned kernels stay cached",
            prune.trials_only)
      .flag("--winners", "Remove winners too", prune.winners)
      .excludes("--trials-only")
      .flag("--dry-run", "Count, and change nothing", prune.dry_run)
      .json(options->json)
      .examples({"--older-than 90d --dry-run", "--device cuda:sm_80 --winners"});
  db.add("unban", "Lift bans on schedules that failed, and restore deposed winners", run_db_unban,
         options)
      .with(optional_kernel_options, options->kernels)
      .with(db_file_option, options->store)
      .text("--device", "DEVICE", "Only for a matching device, such as cuda:sm_80",
            options->unban.device)
      .json(options->json)
      .examples({"gemm.kern --set M=64", "--device cpu --db tuning.db"});
}

}  // namespace kerntune::cli
