#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "db/result_counts.h"

namespace kerntune {

struct PruneOptions {
  // A row goes if it meets all the conditions that are set. One must be, unless `trials_only` is.
  std::optional<double> older_than_seconds{};
  bool stale = false;    // It is from an older generator version.
  std::string device{};  // A selector, as for `--device`.

  // Trials and searches go, unless one of these says otherwise. They exclude each other.
  bool trials_only = false;
  bool winners = false;  // Winners go too.

  bool dry_run = false;          // Count, and change nothing.
  double patience_seconds = 10;  // How long to wait for another writer.
};

struct PruneReport {
  ResultCounts removed;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
};

// Removes results and gives their space back, in short steps that let a running daemon write in
// between. Throws InputError for options that make no sense, and Error for the database's failures.
PruneReport prune_results(const std::string& db_path, const PruneOptions& options);

}  // namespace kerntune
