#pragma once

#include <cstdint>
#include <string>

#include "db/sqlite.h"

namespace kerntune {

enum class Access : uint8_t { read_write, read_only };

// Opens a kerntune database at the current schema version. With `read_write`, it creates the file
// and its folders; with `read_only`, a missing file reads as empty.
//
// Throws DatabaseError, leaving the file untouched, if it is unwritable, foreign, corrupt or newer.
Connection open_database(const std::string& path, Access access);
// The same, but a missing file is an error.
Connection open_existing_database(const std::string& path, Access access);

// Reads the whole file, and throws DatabaseError if it is corrupt. To be `thorough` is to compare
// the indexes with their tables too.
void check_pages(Connection& connection, bool thorough = false);
// Empty if the database could be written or created. It creates nothing.
std::string why_not_writable(const std::string& path);

}  // namespace kerntune
