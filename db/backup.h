#pragma once

#include <cstdint>
#include <string>

namespace kerntune {

// Copies a snapshot of the whole database, tokens and jobs included, while others go on using it.
// `destination` appears whole or not at all, and only its owner may read it. Returns its size.
//
// An earlier backup is replaced. Throws InputError if `destination` is the database itself, a
// database in use or any other kind of file, and Error for failures.
int64_t back_up_database(const std::string& db_path, const std::string& destination);

bool is_sqlite_file(const std::string& path);

}  // namespace kerntune
