#include "db/backup.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include "db/location.h"
#include "db/open.h"
#include "db/partial_file.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

std::string header_of(const std::string& path) {
  std::string header(20, '\0');
  if (std::error_code ignored; fs::is_regular_file(path, ignored)) {
    std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  }
  return header;
}

// The file format's "write version".
bool is_in_wal_mode(const std::string& path) {
  return is_sqlite_file(path) && header_of(path)[18] == 2;
}

void check_destination(const std::string& db_path, const std::string& destination) {
  const auto refuse = [&](std::string_view why) {
    throw InputError(fmt::format("cannot back up to {}: {}", destination, why));
  };
  std::error_code ignored;
  const std::string real = real_path(destination);
  for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
    const std::string part = real_path(db_path).string() + suffix;
    if (real == part || fs::equivalent(real, part, ignored)) refuse("it is the database itself");
  }
  // SQLite would apply that log to the backup.
  if (fs::exists(real + "-wal", ignored)) refuse("it has a -wal file beside it, so is in use");
  if (!fs::exists(real, ignored)) return;
  // A backup is put in WAL mode only when something opens it to write.
  if (is_in_wal_mode(real)) refuse("it is a database that has been used, not an earlier backup");
  try {
    open_database(real, Access::read_only);
  } catch (const DatabaseError& error) {
    refuse(fmt::format("only an earlier backup may be replaced, and {}", error.what()));
  }
}

}  // namespace

bool is_sqlite_file(const std::string& path) {
  return header_of(path).starts_with("SQLite format 3");
}

int64_t back_up_database(const std::string& db_path, const std::string& destination) try {
  if (destination.empty()) throw InputError("the backup's path is empty");
  Connection source = open_existing_database(db_path, Access::read_only);
  check_destination(db_path, destination);
  const PartialFile partial(real_path(destination));
  {
    Connection copy(partial.path(), Connection::Mode::read_write);
    copy.execute_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    source.copy_to(copy);
  }
  Connection(partial.path(), Connection::Mode::read_write)
      .execute_script("PRAGMA journal_mode = DELETE");
  fs::permissions(partial.path(), fs::perms::owner_read | fs::perms::owner_write);
  const auto bytes = static_cast<int64_t>(fs::file_size(partial.path()));
  partial.put_in_place(/*durable=*/true);
  return bytes;
} catch (const std::system_error& error) {
  throw Error(fmt::format("cannot write the backup {}: {}", destination, error.code().message()));
}

}  // namespace kerntune
