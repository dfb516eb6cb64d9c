#pragma once

#include "db/sqlite.h"

namespace kerntune {

// The `user_version` that this release writes.
int schema_version();

// The database's version, or 0 if it is empty. Writes nothing. Throws DatabaseError if it belongs
// to another application or to a newer release.
int checked_version(Connection& connection);

// Brings an empty or older database up to schema_version(), all or nothing.
void migrate(Connection& connection);

}  // namespace kerntune
