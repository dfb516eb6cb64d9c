#include "server/cache/prune.h"

#include <algorithm>

#include "db/eraser.h"
#include "db/store.h"
#include "server/cache/device_selector.h"

namespace kerntune {
namespace {

void check_options(const PruneOptions& options) {
  if (options.trials_only && options.winners) {
    throw InputError("pruning cannot both keep to trials and remove winners");
  }
  if (!options.older_than_seconds && !options.stale && options.device.empty() &&
      !options.trials_only) {
    throw InputError(
        "say what to prune: results past an age, stale ones, a device's, or all trials");
  }
  if (options.older_than_seconds && !(*options.older_than_seconds >= 0)) {
    throw InputError("the age to prune by must not be negative");
  }
}

RowFilter filter_of(const PruneOptions& options, Store& store) {
  RowFilter filter;
  if (options.older_than_seconds) {
    const auto now = static_cast<double>(unix_milliseconds());
    filter.created_before =
        static_cast<int64_t>(std::max(0.0, now - *options.older_than_seconds * 1000));
  }
  if (options.stale) filter.generator_below = kGeneratorVersion;
  if (options.device.empty()) return filter;
  const DeviceSelector selector(options.device);
  std::vector<int64_t>& ids = filter.target_ids.emplace();
  for (const StoredTarget& stored : store.targets()) {
    if (selector.matches(stored.target, stored.device_index))
      ids.push_back(store.target_id(target_key(stored.target)));
  }
  return filter;
}

}  // namespace

PruneReport prune_results(const std::string& db_path, const PruneOptions& options) {
  check_options(options);
  const auto open = [&] {
    Connection connection =
        open_existing_database(db_path, options.dry_run ? Access::read_only : Access::read_write);
    connection.set_patience(options.patience_seconds);
    return connection;
  };

  PruneReport report;
  {
    Store store(open());
    Connection& connection = store.connection();
    report.bytes_before = report.bytes_after = database_bytes(connection);
    RowFilter filter = filter_of(options, store);
    const auto remove = options.dry_run ? count_rows : erase_rows;
    // Searches go first: if pruning is cut short, none vouches for a winner that is gone.
    if (!options.trials_only) report.removed.searches = remove(connection, "searches", filter);
    if (options.winners) report.removed.winners = remove(connection, "winners", filter);
    if (options.winners && !options.dry_run) erase_rows(connection, "deposed", filter);
    filter.spare_wrong_results = !options.winners;
    report.removed.trials = remove(connection, "trials", filter);
  }
  if (options.dry_run) return report;

  erase_unused_subjects(open());
  Connection connection = open();
  shrink_file(connection);
  report.bytes_after = database_bytes(connection);
  return report;
}

}  // namespace kerntune
