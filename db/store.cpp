#include "db/store.h"

#include <algorithm>
#include <chrono>

#include "db/columns.h"

// Statements on one kernel and target take the two keys as their first parameters.
#define KERNEL_ID "(SELECT id FROM kernels WHERE key = ?)"
#define TARGET_ID "(SELECT id FROM targets WHERE key = ?)"
#define WHERE_KEY " WHERE kernel_id = " KERNEL_ID " AND target_id = " TARGET_ID

namespace kerntune {
namespace {

int64_t unix_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

// Braced lists are evaluated in order, so each reader takes the columns as they were selected.

Candidate read_candidate(Query& row) { return {row.text(), config_from_column(row.text())}; }

Score read_score(Query& row) { return {read_candidate(row), row.real(), row.real()}; }

StoredTarget read_target(Query& row) {
  return {.target = {.kind = enum_from_column(row.text(), DeviceKind::opencl),
                     .model = row.text(),
                     .isa = row.text(),
                     .threads = static_cast<int>(row.integer()),
                     .cache = enum_from_column(row.text(), CacheMode::cold),
                     .compiler = row.text(),
                     .flags = flags_from_column(row.text()),
                     .driver = row.text(),
                     .limits = limits_from_column(row.text()),
                     .tf32 = row.integer() != 0},
          .cores = static_cast<int>(row.integer()),
          .device_index = static_cast<int>(row.integer()),
          .default_cache = enum_from_column(row.text(), CacheMode::cold)};
}

StoredTrial read_trial(Query& row) {
  return {.generator = static_cast<int>(row.integer()),
          .space = row.text(),
          .phase = enum_from_column(row.text(), Phase::race),
          .candidate = read_candidate(row),
          .measurement = {.outcome = enum_from_column(row.text(), Outcome::out_of_bounds),
                          .time_ms = row.real(),
                          .runs = static_cast<int>(row.integer()),
                          .message = row.text()}};
}

StoredSearch read_search(Query& row) {
  return {.generator = static_cast<int>(row.integer()),
          .space = row.text(),
          .granted = {row.real(), row.integer()},
          .had = {row.real(), row.integer()},
          .ending = enum_from_column(row.text(), SearchEnding::stopped),
          .best = read_score(row)};
}

Winner read_winner(Query& row) {
  return {.score = read_score(row),
          .program = {.source = row.text(),
                      .scratch_bytes = row.integer(),
                      .launches = launches_from_column(row.text())},
          .generator = static_cast<int>(row.integer()),
          .raced = row.integer() != 0};
}

template <typename Record>
std::vector<Record> read_all(const Connection& connection, Query rows, Record (*read)(Query&)) {
  std::vector<Record> records;
  try {
    while (rows.next()) records.push_back(read(rows));
  } catch (const std::invalid_argument& error) {
    throw DatabaseError(connection.path(), std::string("is corrupt: a row holds ") + error.what());
  }
  return records;
}

}  // namespace

Store::Store(const std::string& path, Access access) : connection_(open_database(path, access)) {}

void Store::add_kernel(std::string_view key, std::string_view name, std::string_view definition) {
  connection_.execute(
      "INSERT INTO kernels (key, name, definition) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", key,
      name, Blob{definition});
}

void Store::add_target(const StoredTarget& stored) {
  const Target& target = stored.target;
  connection_.execute(
      "INSERT INTO targets (key, kind, model, isa, threads, cache, compiler, flags, driver, "
      "limits, tf32, cores, device_index, default_cache, last_seen) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT (key) DO UPDATE SET limits = excluded.limits, cores = excluded.cores, "
      "device_index = excluded.device_index, default_cache = excluded.default_cache, "
      "last_seen = excluded.last_seen",
      target_key(target), name_of(target.kind), target.model, target.isa, target.threads,
      name_of(target.cache), target.compiler, to_column(target.flags), target.driver,
      to_column(target.limits), target.tf32 ? 1 : 0, stored.cores, stored.device_index,
      name_of(stored.default_cache), next_sighting());
}

void Store::mark_seen(const Target& device) {
  connection_.execute(
      "UPDATE targets SET last_seen = ? WHERE kind = ? AND model = ? AND isa = ? AND compiler = ? "
      "AND flags = ? AND driver = ?",
      next_sighting(), name_of(device.kind), device.model, device.isa, device.compiler,
      to_column(device.flags), device.driver);
}

std::vector<StoredTarget> Store::targets() {
  return read_all(
      connection_,
      connection_.query("SELECT kind, model, isa, threads, cache, compiler, flags, driver, limits, "
                        "tf32, cores, device_index, default_cache FROM targets "
                        "ORDER BY last_seen DESC, id DESC"),
      read_target);
}

void Store::add_trial(const CacheKey& key, const StoredTrial& trial) {
  const Measurement& measurement = trial.measurement;
  connection_.execute(
      "INSERT INTO trials (kernel_id, target_id, generator, space, phase, schedule, config, "
      "outcome, time_ms, runs, message, created) "
      "VALUES (" KERNEL_ID ", " TARGET_ID ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.kernel, key.target, trial.generator, trial.space, name_of(trial.phase),
      trial.candidate.schedule, to_column(trial.candidate.config), name_of(measurement.outcome),
      measurement.time_ms, measurement.runs, measurement.message, unix_milliseconds());
}

std::vector<StoredTrial> Store::trials(const CacheKey& key) {
  return read_all(connection_,
                  connection_.query("SELECT generator, space, phase, schedule, config, outcome, "
                                    "time_ms, runs, message FROM trials" WHERE_KEY " ORDER BY id",
                                    key.kernel, key.target),
                  read_trial);
}

void Store::add_search(const CacheKey& key, const StoredSearch& search) {
  connection_.execute(
      "INSERT INTO searches (kernel_id, target_id, generator, space, seconds_granted, "
      "trials_granted, seconds_had, trials_had, ending, schedule, config, time_ms, baseline_ms, "
      "created) VALUES (" KERNEL_ID ", " TARGET_ID ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.kernel, key.target, search.generator, search.space, search.granted.seconds,
      search.granted.trials, search.had.seconds, search.had.trials, name_of(search.ending),
      search.best.candidate.schedule, to_column(search.best.candidate.config), search.best.time_ms,
      search.best.baseline_ms, unix_milliseconds());
}

std::vector<StoredSearch> Store::searches(const CacheKey& key, std::string_view space) {
  return read_all(
      connection_,
      connection_.query("SELECT generator, space, seconds_granted, trials_granted, seconds_had, "
                        "trials_had, ending, schedule, config, time_ms, baseline_ms "
                        "FROM searches" WHERE_KEY " AND generator = ? AND space = ? ORDER BY id",
                        key.kernel, key.target, kGeneratorVersion, space),
      read_search);
}

std::optional<Winner> Store::winner(const CacheKey& key) {
  std::vector<Winner> found =
      read_all(connection_,
               connection_.query("SELECT schedule, config, time_ms, baseline_ms, source, "
                                 "scratch_bytes, launches, generator, raced FROM winners" WHERE_KEY,
                                 key.kernel, key.target),
               read_winner);
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

void Store::set_winner(const CacheKey& key, const Winner& winner) {
  const Score& score = winner.score;
  connection_.execute(
      "REPLACE INTO winners (kernel_id, target_id, generator, raced, schedule, config, time_ms, "
      "baseline_ms, created, scratch_bytes, launches, source) "
      "VALUES (" KERNEL_ID ", " TARGET_ID ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.kernel, key.target, winner.generator, winner.raced ? 1 : 0, score.candidate.schedule,
      to_column(score.candidate.config), score.time_ms, score.baseline_ms, unix_milliseconds(),
      winner.program.scratch_bytes, to_column(winner.program.launches), winner.program.source);
}

void Store::remove_winner(const CacheKey& key) {
  connection_.execute("DELETE FROM winners" WHERE_KEY, key.kernel, key.target);
}

int64_t Store::next_sighting() {
  return std::max(unix_milliseconds(),
                  connection_.integer("SELECT max(last_seen) FROM targets") + 1);
}

}  // namespace kerntune
