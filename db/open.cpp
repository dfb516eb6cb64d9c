#include "db/open.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "db/location.h"
#include "db/schema.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;
using Mode = Connection::Mode;

// Checking reads the whole file, so damage in a larger one shows when a query reaches it.
constexpr int64_t kMaxCheckedPages = 2048;

// Empty if this user has the permissions in `mode`.
std::string why_denied(const fs::path& path, int mode) {
  return ::access(path.c_str(), mode) == 0 ? "" : std::generic_category().message(errno);
}

bool exists_at(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) return false;
  if (error) throw DatabaseError(path, "cannot be opened: " + error.message());
  if (fs::is_directory(status)) throw DatabaseError(path, "is a folder, not a file");
  if (!fs::is_regular_file(status)) throw DatabaseError(path, "is not a regular file");
  if (const std::string why = why_denied(path, R_OK); !why.empty()) {
    throw DatabaseError(path, "is not readable: " + why);
  }
  // SQLite takes a file of one byte for an empty database, and would overwrite it.
  if (fs::file_size(path, error) == 1) {
    throw DatabaseError(path, "is not a kerntune database: it is not an SQLite file");
  }
  return true;
}

bool has_log(const std::string& path) {
  std::error_code ignored;
  return fs::exists(real_path(path).string() + "-wal", ignored);
}

// Empty if the database can be written.
std::string why_unwritable(const std::string& path, bool exists) {
  if (std::string why = exists ? why_denied(path, W_OK) : ""; !why.empty()) return why;
  if (std::error_code ignored; exists && fs::hard_link_count(path, ignored) > 1) {
    return "it has a second name (a hard link), and a write through each would corrupt it; remove "
           "one, or make it a copy";
  }
  const fs::path folder = real_path(path).parent_path();
  const std::string why = why_denied(folder, W_OK | X_OK);
  return why.empty() ? "" : "folder " + folder.string() + ": " + why;
}

Connection open_empty(const std::string& path) {
  Connection connection(path, Mode::memory);
  migrate(connection);
  connection.execute("PRAGMA query_only = ON");
  return connection;
}

Connection open_to_query(const std::string& path, Mode mode) {
  const bool logged = has_log(path);
  Connection connection(path, mode);
  connection.set_checkpoint_on_close(!logged);
  connection.execute("PRAGMA query_only = ON");
  if (checked_version(connection) == 0) return open_empty(path);
  connection.set_checkpoint_on_close(true);
  return connection;
}

Connection open_for_reading(const std::string& path) {
  if (!exists_at(path)) return open_empty(path);
  // A read-only connection needs side files that it may be unable to create, and never removes.
  const Mode mode = why_unwritable(path, true).empty() ? Mode::read_write
                    : has_log(path)                    ? Mode::read_only
                                                       : Mode::immutable;
  try {
    return open_to_query(path, mode);
  } catch (const DatabaseIoError&) {
    // A full disk has no room for the log's index, and perhaps none even for an empty log.
    return open_to_query(path, has_log(path) ? Mode::no_index : Mode::immutable);
  }
}

Connection open_for_writing(const std::string& path) {
  const bool exists = exists_at(path);
  if (!exists) {
    std::error_code error;
    fs::create_directories(real_path(path).parent_path(), error);
    if (error) {
      throw DatabaseError(path, "is not writable: cannot create its folder: " + error.message());
    }
  }
  if (const std::string why = why_unwritable(path, exists); !why.empty()) {
    throw DatabaseError(path, "is not writable: " + why);
  }
  const bool logged = has_log(path);
  Connection connection(path, Mode::read_write);
  // Until the file is known to be ours and sound, not even its own log may be moved into it.
  connection.set_checkpoint_on_close(!logged);
  const int version = checked_version(connection);
  if (connection.integer("PRAGMA page_count") <= kMaxCheckedPages) check_pages(connection);
  connection.set_checkpoint_on_close(true);

  // It lets pruning shrink the file in small steps, and can only be chosen for an empty one.
  if (version == 0) connection.execute_script("PRAGMA auto_vacuum = INCREMENTAL");
  connection.use_write_ahead_log();
  // In this mode a commit outlives a crash of the process without waiting for the disk.
  connection.execute_script("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON");
  // Or else the log would stay as large as the largest import made it.
  connection.execute_script("PRAGMA journal_size_limit = 67108864");
  // Reading opens the log, if the file has only just begun to use one.
  if (checked_version(connection) < schema_version()) migrate(connection);
  connection.guard_location();
  return connection;
}

}  // namespace

void check_pages(Connection& connection, bool thorough) {
  Query verdict =
      connection.query(thorough ? "PRAGMA integrity_check(1)" : "PRAGMA quick_check(1)");
  if (verdict.next() && verdict.text() != "ok") {
    throw DatabaseError(connection.path(), "is corrupt; restore it or move it away");
  }
}

std::string why_not_writable(const std::string& path) {
  if (exists_at(path)) return why_unwritable(path, true);
  fs::path first_missing = real_path(path);
  for (std::error_code error; !fs::exists(first_missing.parent_path(), error) && !error;) {
    first_missing = first_missing.parent_path();
  }
  if (!fs::is_directory(first_missing.parent_path())) {
    return first_missing.parent_path().string() + " is not a folder";
  }
  return why_unwritable(first_missing, false);
}

Connection open_database(const std::string& path, Access access) {
  if (path.empty()) throw InputError("the database's path is empty");
  return access == Access::read_only ? open_for_reading(path) : open_for_writing(path);
}

Connection open_existing_database(const std::string& path, Access access) {
  if (!path.empty() && !exists_at(path)) throw DatabaseError(path, "does not exist");
  return open_database(path, access);
}

}  // namespace kerntune
