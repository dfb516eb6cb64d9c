#include "db/schema.h"

#include <fmt/format.h>

#include <array>

namespace kerntune {
namespace {

constexpr int64_t kApplicationId = 0x4b54554e;  // "KTUN"

// Entry N takes a database from version N to N + 1. Add entries; never edit a released one.
// docs/database.md explains the columns.
constexpr std::array kMigrations{R"sql(
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,
  model TEXT NOT NULL,
  isa TEXT NOT NULL,
  threads INTEGER NOT NULL,
  cache TEXT NOT NULL,
  compiler TEXT NOT NULL,
  flags TEXT NOT NULL,
  driver TEXT NOT NULL,
  limits TEXT NOT NULL,
  tf32 INTEGER NOT NULL,
  cores INTEGER NOT NULL,
  device_index INTEGER NOT NULL,
  default_cache TEXT NOT NULL,
  last_seen INTEGER NOT NULL,
  roofline TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE TABLE kernels (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  definition BLOB NOT NULL,
  structure INTEGER NOT NULL,
  outline INTEGER NOT NULL,
  scale REAL NOT NULL,
  extents TEXT NOT NULL
) STRICT;
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  generator INTEGER NOT NULL,
  space TEXT NOT NULL,
  phase TEXT NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  outcome TEXT NOT NULL,
  time_ms REAL NOT NULL,
  runs INTEGER NOT NULL,
  message TEXT NOT NULL,
  created INTEGER NOT NULL
) STRICT;
CREATE INDEX trials_by_kernel ON trials (kernel_id, target_id, created);
CREATE TABLE searches (
  id INTEGER PRIMARY KEY,
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  generator INTEGER NOT NULL,
  space TEXT NOT NULL,
  seconds_granted REAL NOT NULL,
  trials_granted INTEGER NOT NULL,
  seconds_had REAL NOT NULL,
  trials_had INTEGER NOT NULL,
  ending TEXT NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  time_ms REAL NOT NULL,
  baseline_ms REAL NOT NULL,
  created INTEGER NOT NULL
) STRICT;
CREATE INDEX searches_by_kernel ON searches (kernel_id, target_id);
CREATE TABLE winners (
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  kernel_key TEXT NOT NULL,
  structure INTEGER NOT NULL,
  outline INTEGER NOT NULL,
  scale REAL NOT NULL,
  generator INTEGER NOT NULL,
  raced INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  time_ms REAL NOT NULL,
  baseline_ms REAL NOT NULL,
  spread REAL NOT NULL,
  created INTEGER NOT NULL,
  scratch_bytes INTEGER NOT NULL,
  launches TEXT NOT NULL,
  source TEXT NOT NULL,
  PRIMARY KEY (kernel_id, target_id)
) STRICT;
CREATE INDEX winners_by_key
  ON winners (kernel_key, target_id, generator, time_ms, baseline_ms, schedule);
CREATE INDEX winners_by_structure ON winners (target_id, structure, scale, kernel_id);
CREATE INDEX winners_by_outline ON winners (target_id, outline, scale, kernel_id);
CREATE TABLE tokens (
  name TEXT PRIMARY KEY,
  role TEXT NOT NULL,
  hash TEXT NOT NULL UNIQUE,
  created INTEGER NOT NULL,
  revoked INTEGER NOT NULL
) STRICT;
CREATE TABLE jobs (
  id TEXT PRIMARY KEY,
  client TEXT NOT NULL,
  request BLOB NOT NULL,
  seconds_used REAL NOT NULL,
  created INTEGER NOT NULL
) STRICT;
)sql",
                                 R"sql(
ALTER TABLE winners ADD COLUMN search_text TEXT NOT NULL DEFAULT '';
UPDATE winners SET search_text = 
  (SELECT lower(name) || ',' || trim(extents, '[]') || ',' FROM kernels WHERE id = kernel_id);
CREATE INDEX winners_by_age ON winners (created, kernel_id, target_id, search_text);
)sql",
                                 R"sql(
ALTER TABLE winners ADD COLUMN schedule_checksum INTEGER;
ALTER TABLE winners ADD COLUMN program_checksum INTEGER;
CREATE TABLE deposed (
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  generator INTEGER NOT NULL,
  raced INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  time_ms REAL NOT NULL,
  baseline_ms REAL NOT NULL,
  spread REAL NOT NULL,
  created INTEGER NOT NULL,
  PRIMARY KEY (kernel_id, target_id, schedule)
) STRICT;
)sql",
                                 R"sql(
ALTER TABLE targets ADD COLUMN winograd INTEGER NOT NULL DEFAULT 0;
)sql"};

}  // namespace

int schema_version() { return static_cast<int>(kMigrations.size()); }

int checked_version(Connection& connection) {
  // One statement, so that another process's migration is seen whole or not at all.
  Query row = connection.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version");
  row.next();
  const int64_t application = row.integer();
  const int64_t version = row.integer();
  const int64_t tables = row.integer();
  if (application == 0 && version == 0 && tables == 0) return 0;
  if (application != kApplicationId || version < 1) {
    throw DatabaseError(connection.path(),
                        "is not a kerntune database: it belongs to another application");
  }
  if (version > schema_version()) {
    throw DatabaseError(connection.path(),
                        fmt::format("was written by a newer kerntune (schema version {}; this one "
                                    "reads up to {}); upgrade, or use another file",
                                    version, schema_version()));
  }
  return static_cast<int>(version);
}

void migrate(Connection& connection) {
  Transaction transaction(connection);
  for (int version = checked_version(connection); version < schema_version(); ++version) {
    connection.execute_script(kMigrations[version]);
  }
  connection.execute_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                        kApplicationId, schema_version()));
  transaction.commit();
}

}  // namespace kerntune
