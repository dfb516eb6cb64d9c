#include "db/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "db/columns.h"

// Statements on one kernel and target take the two keys as their first parameters.
#define KERNEL_ID "(SELECT id FROM kernels WHERE key = ?)"
#define TARGET_ID "(SELECT id FROM targets WHERE key = ?)"
#define WHERE_KEY " WHERE kernel_id = " KERNEL_ID " AND target_id = " TARGET_ID

namespace kerntune {
namespace {

// How many winners on each side of a kernel's scale are compared with it, axis by axis.
constexpr int kNeighboursEachWay = 256;
constexpr double kOtherStructureDistance = 3;

int64_t or_now(int64_t moment) { return moment != 0 ? moment : unix_milliseconds(); }

// Braced lists are evaluated in order, so each reader takes the columns as they were selected.

Candidate read_candidate(Query& row) { return {row.text(), from_column<KnobValues>(row.text())}; }

StoredKernel read_kernel(Query& row) {
  return {
      row.text(),
      row.text(),
      row.text(),
      {row.integer(), row.integer(), row.real(), from_column<std::vector<int64_t>>(row.text())}};
}

StoredTarget read_target(Query& row) {
  return {.target = {.kind = enum_from_column(row.text(), kDeviceKinds.back().kind),
                     .model = row.text(),
                     .isa = row.text(),
                     .threads = static_cast<int>(row.integer()),
                     .cache = enum_from_column(row.text(), CacheMode::cold),
                     .compiler = row.text(),
                     .flags = from_column<std::vector<std::string>>(row.text()),
                     .driver = row.text(),
                     .limits = from_column<DeviceLimits>(row.text()),
                     .tf32 = row.integer() != 0,
                     .winograd = row.integer() != 0},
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
                          .message = row.text()},
          .created = row.integer()};
}

StoredSearch read_search(Query& row) {
  return {.generator = static_cast<int>(row.integer()),
          .space = row.text(),
          .granted = {row.real(), row.integer()},
          .had = {row.real(), row.integer()},
          .ending = enum_from_column(row.text(), SearchEnding::stopped),
          .best = {read_candidate(row), row.real(), row.real()},
          .created = row.integer()};
}

// From kDeposedColumns.
Winner read_title(Query& row) {
  return {.score = {read_candidate(row), row.real(), row.real(), row.real()},
          .generator = static_cast<int>(row.integer()),
          .raced = row.integer() != 0,
          .created = row.integer()};
}

Winner read_winner(Query& row) {
  Winner winner = read_title(row);
  winner.damaged = row.integer() != 0;
  if (!winner.damaged && winner.generator >= kOldestTrustedGenerator) {
    std::string source = row.text();
    const int64_t scratch_bytes = row.integer();
    winner.program = program_from_columns(std::move(source), scratch_bytes, row.text());
  }
  return winner;
}

std::string winner_query(std::string_view bad_program, std::string_view bad_schedule) {
  return fmt::format("SELECT {}, {}, source, scratch_bytes, launches FROM winners" WHERE_KEY
                     " AND NOT {}",
                     kDeposedColumns, bad_program, bad_schedule);
}

// Two short walks along an index, however many winners have `value` in that column.
std::vector<Relative> neighbours(Connection& connection, int64_t target_id, std::string_view column,
                                 int64_t value, const Likeness& to) {
  const std::string sql = fmt::format(
      "SELECT key, extents FROM ("
      "SELECT * FROM (SELECT kernel_id FROM winners WHERE target_id = ?1 AND {0} = ?2 "
      "AND scale >= ?3 ORDER BY scale LIMIT ?4) UNION ALL "
      "SELECT * FROM (SELECT kernel_id FROM winners WHERE target_id = ?1 AND {0} = ?2 "
      "AND scale < ?3 ORDER BY scale DESC LIMIT ?4)) CROSS JOIN kernels ON id = kernel_id",
      column);
  return connection.query(sql, target_id, value, to.scale, kNeighboursEachWay).all([&](Query& row) {
    return Relative{row.text(),
                    shape_distance(to.extents, from_column<std::vector<int64_t>>(row.text()))};
  });
}

}  // namespace

int64_t unix_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

Store::Store(const std::string& path, Access access) : connection_(open_database(path, access)) {}

void Store::add_kernel(const Tunable& kernel, std::string_view definition) {
  add_kernel({kernel->key(), kernel->name(), std::string(definition), kernel->likeness()});
}

void Store::add_kernel(const StoredKernel& kernel) {
  const Likeness& likeness = kernel.likeness;
  connection_.execute(
      "INSERT INTO kernels (key, name, definition, structure, outline, scale, extents) "
      "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
      kernel.key, kernel.name, Blob{kernel.definition}, likeness.structure, likeness.outline,
      likeness.scale, to_column(likeness.extents));
}

std::optional<StoredKernel> Store::kernel(std::string_view key) {
  return connection_
      .query(
          "SELECT key, name, definition, structure, outline, "
          "scale, extents FROM kernels WHERE key = ?",
          key)
      .one(read_kernel);
}

void Store::add_target(const StoredTarget& stored) {
  const Target& target = stored.target;
  connection_.execute(
      "INSERT INTO targets (key, kind, model, isa, threads, cache, compiler, flags, driver, "
      "limits, tf32, winograd, cores, device_index, default_cache, last_seen) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT (key) DO UPDATE SET limits = excluded.limits, cores = excluded.cores, "
      "device_index = excluded.device_index, default_cache = excluded.default_cache, "
      "last_seen = excluded.last_seen",
      target_key(target), name_of(target.kind), target.model, target.isa, target.threads,
      name_of(target.cache), target.compiler, to_column(target.flags), target.driver,
      to_column(target.limits), target.tf32 ? 1 : 0, target.winograd ? 1 : 0, stored.cores,
      stored.device_index, name_of(stored.default_cache), next_sighting());
}

void Store::mark_seen(const Target& device) {
  connection_.execute(
      "UPDATE targets SET last_seen = ? WHERE kind = ? AND model = ? AND isa = ? AND compiler = ? "
      "AND flags = ? AND driver = ?",
      next_sighting(), name_of(device.kind), device.model, device.isa, device.compiler,
      to_column(device.flags), device.driver);
}

std::vector<StoredTarget> Store::targets() {
  return connection_
      .query(
          fmt::format("SELECT kind, model, isa, threads, cache, compiler, flags, driver, limits, "
                      "tf32, {}, cores, device_index, default_cache FROM targets "
                      "ORDER BY last_seen DESC, id DESC",
                      has_version(4) ? "winograd" : "0"))
      .all(read_target);
}

int64_t Store::target_id(std::string_view key) {
  return connection_.integer("SELECT id FROM targets WHERE key = ?", key);
}

Roofline Store::roofline(std::string_view target_key) {
  const auto read = [](Query& row) { return from_column<Roofline>(row.text()); };
  const char* sql = "SELECT roofline FROM targets WHERE key = ? AND roofline != ''";
  return connection_.query(sql, target_key).one(read).value_or(Roofline{});
}

void Store::set_roofline(std::string_view target_key, const Roofline& roofline) {
  connection_.execute("UPDATE targets SET roofline = ? WHERE key = ?", to_column(roofline),
                      target_key);
}

void Store::add_trial(const CacheKey& key, const StoredTrial& trial) {
  const Measurement& measurement = trial.measurement;
  connection_.execute(
      "INSERT INTO trials (kernel_id, target_id, generator, space, phase, schedule, config, "
      "outcome, time_ms, runs, message, created) "
      "VALUES (" KERNEL_ID ", " TARGET_ID ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.kernel, key.target, trial.generator, trial.space, name_of(trial.phase),
      trial.candidate.schedule, to_column(trial.candidate.config), name_of(measurement.outcome),
      measurement.time_ms, measurement.runs, measurement.message, or_now(trial.created));
}

std::vector<StoredTrial> Store::trials(const CacheKey& key, int count) {
  return connection_
      .query(
          "SELECT generator, space, phase, schedule, config, outcome, "
          "time_ms, runs, message, created FROM trials WHERE id IN ("
          "SELECT id FROM trials" WHERE_KEY " ORDER BY id DESC LIMIT ?) ORDER BY id",
          key.kernel, key.target, count)
      .all(read_trial);
}

void Store::add_search(const CacheKey& key, const StoredSearch& search) {
  connection_.execute(
      "INSERT INTO searches (kernel_id, target_id, generator, space, seconds_granted, "
      "trials_granted, seconds_had, trials_had, ending, schedule, config, time_ms, baseline_ms, "
      "created) VALUES (" KERNEL_ID ", " TARGET_ID ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.kernel, key.target, search.generator, search.space, search.granted.seconds,
      search.granted.trials, search.had.seconds, search.had.trials, name_of(search.ending),
      search.best.candidate.schedule, to_column(search.best.candidate.config), search.best.time_ms,
      search.best.baseline_ms, or_now(search.created));
}

std::vector<StoredSearch> Store::searches(const CacheKey& key, std::string_view space) {
  std::vector<StoredSearch> found = searches(key);
  std::erase_if(found, [&](const StoredSearch& search) {
    return search.generator != kGeneratorVersion || search.space != space;
  });
  return found;
}

std::vector<StoredSearch> Store::searches(const CacheKey& key) {
  return connection_
      .query(
          "SELECT generator, space, seconds_granted, trials_granted, seconds_had, "
          "trials_had, ending, schedule, config, time_ms, baseline_ms, created "
          "FROM searches" WHERE_KEY " ORDER BY id",
          key.kernel, key.target)
      .all(read_search);
}

std::optional<Winner> Store::winner(const CacheKey& key) {
  static const std::string kChecked = winner_query(program_is_damaged(), schedule_is_damaged());
  // No trusted generator wrote such a database.
  static const std::string kUnchecked =
      winner_query(fmt::format("generator >= {}", kOldestTrustedGenerator), "0");
  return connection_.query(has_checksums() ? kChecked : kUnchecked, key.kernel, key.target)
      .one(read_winner);
}

std::optional<WinnerSummary> Store::winner_summary(std::string_view kernel_key, int64_t target_id) {
  Query row = connection_.query(
      "SELECT schedule, time_ms, baseline_ms, generator FROM winners "
      "WHERE kernel_key = ? AND target_id = ?",
      kernel_key, target_id);
  if (!row.next()) return std::nullopt;
  return WinnerSummary{row.text(), row.real(), row.real(), static_cast<int>(row.integer())};
}

std::optional<std::string> Store::most_similar_kernel(const Likeness& likeness, int64_t target_id) {
  std::vector<Relative> found =
      neighbours(connection_, target_id, "structure", likeness.structure, likeness);
  if (found.empty()) {
    found = neighbours(connection_, target_id, "outline", likeness.outline, likeness);
  }
  const auto closest = std::ranges::min_element(found, {}, &Relative::distance);
  if (closest == found.end()) return std::nullopt;
  return closest->key;
}

std::vector<Relative> Store::similar_kernels(const Likeness& likeness, int64_t target_id,
                                             size_t count) {
  std::vector<Relative> found;
  std::set<std::string> keys;
  const auto add = [&](std::string_view column, int64_t value, double distance) {
    for (const Relative& near : neighbours(connection_, target_id, column, value, likeness)) {
      if (!keys.insert(near.key).second) continue;
      found.push_back({near.key, distance + near.distance});
    }
  };
  add("structure", likeness.structure, 0);
  add("outline", likeness.outline, kOtherStructureDistance);
  std::ranges::stable_sort(found, {}, &Relative::distance);
  found.resize(std::min(found.size(), count));
  return found;
}

std::vector<std::string> Store::kernels_of_structure(int64_t structure, int64_t target_id,
                                                     int count) {
  return connection_
      .query(
          "SELECT kernel_key FROM winners WHERE target_id = ? AND structure = ? "
          "ORDER BY created DESC LIMIT ?",
          target_id, structure, count)
      .all([](Query& row) { return row.text(); });
}

void Store::set_winner(const CacheKey& key, const Winner& winner) {
  const Score& score = winner.score;
  // The join yields NULL for an unknown kernel, which the table then refuses.
  static const std::string kReplace = fmt::format(
      "REPLACE INTO winners (kernel_id, target_id, kernel_key, structure, outline, scale, "
      "generator, raced, schedule, config, time_ms, baseline_ms, spread, created, scratch_bytes, "
      "launches, source, search_text, schedule_checksum, program_checksum) "
      "SELECT *, {}, {} FROM (SELECT id, " TARGET_ID
      ", key AS kernel_key, structure, outline, scale, ?, ?, ? AS schedule, ? AS config, ?, ?, ?, "
      "?, ? AS scratch_bytes, ? AS launches, ? AS source, {} "
      "FROM (SELECT 1) LEFT JOIN kernels ON key = ?)",
      kScheduleChecksum, kProgramChecksum, search_text_of("kernels"));
  connection_.execute(kReplace, key.target, winner.generator, winner.raced ? 1 : 0,
                      score.candidate.schedule, to_column(score.candidate.config), score.time_ms,
                      score.baseline_ms, score.spread, or_now(winner.created),
                      winner.program.scratch_bytes, calls_column(winner.program),
                      winner.program.source, key.kernel);
}

void Store::depose_winner(const CacheKey& key) {
  connection_.execute(fmt::format("REPLACE INTO deposed (kernel_id, target_id, {0}) "
                                  "SELECT kernel_id, target_id, {0} FROM winners" WHERE_KEY,
                                  kDeposedColumns),
                      key.kernel, key.target);
  connection_.execute(
      "DELETE FROM searches WHERE (kernel_id, target_id, schedule) = "
      "(SELECT kernel_id, target_id, schedule FROM winners" WHERE_KEY ")",
      key.kernel, key.target);
  connection_.execute("DELETE FROM winners" WHERE_KEY, key.kernel, key.target);
}

void Store::retract_times(const CacheKey& key) {
  const auto retract = [&](std::string_view table, std::string_view spared) {
    connection_.execute(
        fmt::format("UPDATE {} SET generator = ?" WHERE_KEY " AND NOT {}", table, spared),
        kRetracted, key.kernel, key.target);
  };
  retract("winners", "0");
  retract("searches", "0");
  retract("trials", kIsFault);
}

std::vector<CacheKey> Store::keys_with_bans() {
  const auto read = [](Query& row) { return CacheKey{row.text(), row.text()}; };
  const std::string sql = fmt::format(
      "SELECT kernels.key, targets.key FROM (SELECT kernel_id, target_id FROM deposed UNION "
      "SELECT kernel_id, target_id FROM trials WHERE generator = ? AND {}) "
      "CROSS JOIN kernels ON kernels.id = kernel_id CROSS JOIN targets ON targets.id = target_id",
      kIsFault);
  return connection_.query(sql, kGeneratorVersion).all(read);
}

int64_t Store::lift_bans(const CacheKey& key) {
  const std::string sql = fmt::format("UPDATE trials SET generator = ?" WHERE_KEY
                                      " AND generator = ? AND {} RETURNING schedule",
                                      kIsFault);
  const std::vector<std::string> schedules =
      connection_.query(sql, kRetracted, key.kernel, key.target, kGeneratorVersion)
          .all(&Query::text);
  return std::ssize(std::set(schedules.begin(), schedules.end()));
}

std::vector<Winner> Store::take_deposed(const CacheKey& key) {
  const std::string sql =
      fmt::format("DELETE FROM deposed" WHERE_KEY " RETURNING {}", kDeposedColumns);
  std::vector<Winner> deposed = connection_.query(sql, key.kernel, key.target).all(read_title);
  std::ranges::sort(deposed, {}, [](const Winner& winner) { return winner.score.time_ms; });
  return deposed;
}

std::vector<std::string> Store::damaged_winners() {
  if (!has_checksums()) return {};
  const std::string sql = fmt::format(
      "SELECT name FROM winners CROSS JOIN kernels ON kernels.id = kernel_id WHERE {} OR {}",
      schedule_is_damaged(), program_is_damaged());
  return connection_.query(sql).all(&Query::text);
}

bool Store::has_version(int64_t least) {
  if (version_ < least) version_ = connection_.integer("PRAGMA user_version");
  return version_ >= least;
}

int64_t Store::next_sighting() {
  return std::max(unix_milliseconds(),
                  connection_.integer("SELECT max(last_seen) FROM targets") + 1);
}

}  // namespace kerntune
