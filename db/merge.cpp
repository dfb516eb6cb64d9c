#include "db/merge.h"

#include <fmt/format.h>

#include <utility>

#include "db/columns.h"
#include "db/schema.h"

namespace kerntune {
namespace {

// Gives the rows of an incoming table as `new`, and the ids that their kernel and target have in
// the live database as `k.id` and `t.id`. CROSS JOIN fixes the order of the loops.
std::string incoming_rows(std::string_view table) {
  return fmt::format(
      "main.{} AS new "
      "CROSS JOIN main.kernels AS new_k ON new_k.id = new.kernel_id "
      "CROSS JOIN main.targets AS new_t ON new_t.id = new.target_id "
      "CROSS JOIN live.kernels AS k ON k.key = new_k.key "
      "CROSS JOIN live.targets AS t ON t.key = new_t.key",
      table);
}

// `columns` is all but the ids. Rows that agree in the columns of `identity` are the same row.
int64_t append_missing(Connection& connection, std::string_view table,
                       const std::vector<std::string_view>& columns, std::string_view identity) {
  connection.execute(fmt::format(
      "INSERT INTO live.{0} (kernel_id, target_id, {1}) SELECT k.id, t.id, new.{2} FROM {3} "
      "WHERE new.id IN (SELECT min(id) FROM main.{0} GROUP BY kernel_id, target_id, created, {4}) "
      "AND NOT EXISTS (SELECT 1 FROM live.{0} WHERE kernel_id = k.id AND target_id = t.id "
      "AND created = new.created AND ({4}) = (SELECT {4} FROM main.{0} WHERE id = new.id)) "
      "ORDER BY new.id",
      table, fmt::join(columns, ", "), fmt::join(columns, ", new."), incoming_rows(table),
      identity));
  return connection.changes();
}

// Whether a trial of this generator, ?1, shows that a schedule is broken for `k` on `t`.
std::string is_broken(std::string_view schedule) {
  return fmt::format(
      "EXISTS (SELECT 1 FROM live.trials AS trial WHERE trial.kernel_id = k.id "
      "AND trial.target_id = t.id AND trial.generator = ?1 AND trial.schedule = {} "
      "AND {})",
      schedule, kIsFault);
}

// A crash or a failed compile may have been this machine's fault, and an incoming winner has passed
// its checks. So it lifts those bans, unless the incoming trials bear them out. Wrong values are
// never excused.
void lift_doubtful_bans(Connection& connection) {
  connection.execute(
      fmt::format(
          "UPDATE live.trials SET generator = ?2 WHERE id IN (SELECT ban.id FROM {} "
          "CROSS JOIN live.trials AS ban ON ban.kernel_id = k.id AND ban.target_id = t.id "
          "WHERE new.generator = ?1 AND ban.generator = ?1 AND ban.schedule = new.schedule "
          "AND ban.outcome IN ('crash', 'compile_error') "
          "AND NOT EXISTS (SELECT 1 FROM main.trials WHERE kernel_id = new.kernel_id "
          "AND target_id = new.target_id AND generator = ?1 AND schedule = new.schedule AND {}))",
          incoming_rows("winners"), kIsFault),
      kGeneratorVersion, kRetracted);
}

// Keeps those `rows` whose schedule is broken among the deposed. They are of `k` on `t`, as `row`.
int64_t keep_as_deposed(Connection& connection, std::string_view row, const std::string& rows) {
  connection.execute(
      fmt::format("REPLACE INTO live.deposed (kernel_id, target_id, {1}) SELECT k.id, t.id, "
                  "{0}.schedule, {0}.config, {0}.time_ms, {0}.baseline_ms, {0}.spread, "
                  "{0}.generator, {0}.raced, {0}.created FROM {2} AND {3}",
                  row, kDeposedColumns, rows, is_broken(fmt::format("{}.schedule", row))),
      kGeneratorVersion);
  return connection.changes();
}

// The incoming trials may convict a winner that was here before, if it is served with today's code.
void depose_broken_winners(Connection& connection) {
  const std::string suspects = fmt::format(
      "{} CROSS JOIN live.winners AS old ON old.kernel_id = k.id AND old.target_id = t.id "
      "WHERE (old.generator = ?1 OR old.generator < {}) AND new.schedule = old.schedule",
      incoming_rows("trials"), kOldestTrustedGenerator);
  keep_as_deposed(connection, "old", suspects);
  connection.execute(fmt::format("DELETE FROM live.winners WHERE (kernel_id, target_id) IN "
                                 "(SELECT k.id, t.id FROM {} AND {})",
                                 suspects, is_broken("old.schedule")),
                     kGeneratorVersion);
}

// The first condition is outranks(), in SQL.
int64_t replace_outranked_winners(Connection& connection) {
  connection.execute(
      fmt::format(
          "REPLACE INTO live.winners (kernel_id, target_id, kernel_key, structure, outline, scale, "
          "generator, raced, schedule, config, time_ms, baseline_ms, spread, created, "
          "scratch_bytes, launches, source, schedule_checksum, program_checksum, search_text) "
          "SELECT k.id, t.id, k.key, k.structure, k.outline, k.scale, new.generator, new.raced, "
          "new.schedule, new.config, new.time_ms, new.baseline_ms, new.spread, new.created, "
          "new.scratch_bytes, new.launches, new.source, new.schedule_checksum, "
          "new.program_checksum, {} FROM {} "
          "WHERE NOT EXISTS (SELECT 1 FROM live.winners WHERE kernel_id = k.id "
          "AND target_id = t.id AND NOT {} "
          "AND (generator < ?1 OR {}, time_ms) <= (new.generator < ?1, new.time_ms)) "
          "AND NOT {}",
          search_text_of("k"), incoming_rows("winners"), schedule_is_damaged(),
          program_is_damaged(), is_broken("new.schedule")),
      kGeneratorVersion);
  return connection.changes();
}

}  // namespace

Store temporary_store() {
  Connection connection("for the import, in $SQLITE_TMPDIR, $TMPDIR or /var/tmp,",
                        Connection::Mode::temporary);
  migrate(connection);
  return Store(std::move(connection));
}

bool outranks(const Winner& challenger, const Winner& holder) {
  return std::pair(challenger.stale(), challenger.score.time_ms) <
         std::pair(holder.stale(), holder.score.time_ms);
}

Merged merge_into(const std::string& path, Store incoming, double patience_seconds) {
  // Checks, creates or migrates the file.
  const Connection live = open_database(path, Access::read_write);
  Connection& connection = incoming.connection();
  connection.set_patience(patience_seconds);
  connection.attach(path, "live");
  // Keys arrive in no order, so the indexes are written all over.
  connection.execute_script("PRAGMA live.cache_size = -131072");

  Transaction transaction(connection);
  connection.execute_script(
      "INSERT INTO live.targets (key, kind, model, isa, threads, cache, compiler, flags, driver, "
      "limits, tf32, winograd, cores, device_index, default_cache, last_seen) "
      "SELECT key, kind, model, isa, threads, cache, compiler, flags, driver, limits, tf32, "
      "winograd, cores, "
      "device_index, default_cache, 0 FROM main.targets ORDER BY id ON CONFLICT DO NOTHING;"
      "INSERT INTO live.kernels (key, name, definition, structure, outline, scale, extents) "
      "SELECT key, name, definition, structure, outline, scale, extents FROM main.kernels "
      "ORDER BY id ON CONFLICT DO NOTHING");
  lift_doubtful_bans(connection);
  ResultCounts added;
  added.trials = append_missing(connection, "trials",
                                {"generator", "space", "phase", "schedule", "config", "outcome",
                                 "time_ms", "runs", "message", "created"},
                                "phase, schedule, outcome, time_ms");
  added.searches = append_missing(
      connection, "searches",
      {"generator", "space", "seconds_granted", "trials_granted", "seconds_had", "trials_had",
       "ending", "schedule", "config", "time_ms", "baseline_ms", "created"},
      "space, seconds_had, time_ms");
  depose_broken_winners(connection);
  added.winners = replace_outranked_winners(connection);
  const int64_t banned = keep_as_deposed(connection, "new", incoming_rows("winners") + " WHERE 1");
  transaction.commit();
  return {added, banned};
}

}  // namespace kerntune
