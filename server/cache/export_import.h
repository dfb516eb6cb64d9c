// Results as JSON Lines, to move them between databases. docs/cache.md describes the format. Both
// directions stream, and work beside a running daemon.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

#include "db/result_counts.h"

namespace kerntune {

struct ExportOptions {
  bool trials = false;
  // Told of each record that is left out, since no import would take it.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

// Writes one snapshot, never with tokens or jobs. Throws Error if the database is missing or unfit,
// or if `out` fails.
ResultCounts export_results(const std::string& db_path, std::ostream& out,
                            const ExportOptions& options = {});

struct ImportOptions {
  double patience_seconds = 10;  // How long to wait for another writer.
};

struct ImportReport {
  ResultCounts read;       // All that the file holds.
  ResultCounts added;      // The rest was there already, lost to a better winner, or was skipped.
  int64_t skipped = 0;     // Records of another generator version that are of no use to this one.
  int64_t impossible = 0;  // Records that were left out for a time that no device can reach.
  int64_t banned = 0;      // Winners whose schedules are banned here. Lifting the ban crowns them.
};

// Merges one export, or several joined end to end, into the database, which it creates if need be.
// All or nothing. Throws InputError, starting with `name:line`, for bad or truncated input, and
// Error for the database's failures.
ImportReport import_results(const std::string& db_path, std::istream& in, const std::string& name,
                            const ImportOptions& options = {});

}  // namespace kerntune
