// Where a database's files are, and whether they are safe there.
#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

namespace kerntune {

// With links resolved, as far as the path exists. SQLite keeps its side files beside this path, not
// beside a link to it.
std::filesystem::path real_path(const std::string& path);

// Empty unless the database is, or would be, on a network file system.
std::string network_warning(const std::string& path);

// The files that an open database's path leads to. SQLite goes on writing those that it opened,
// even once nobody else can find them.
class Location {
 public:
  static constexpr const char* kMoved =
      "was deleted, moved or replaced while in use, so nothing more can be stored; restart with "
      "the database in place, and its -wal file, which holds the latest results";

  explicit Location(const std::string& path);

  // Whether the path still leads to the same file and log.
  bool is_unchanged() const { return identify() == files_; }

 private:
  using Files = std::array<std::optional<std::pair<dev_t, ino_t>>, 2>;

  Files identify() const;

  std::array<std::string, 2> paths_;
  Files files_;
};

// Two daemons on one database would each resume the other's jobs.
class DaemonLock {
 public:
  // Throws DatabaseError if another has it. The database must exist.
  explicit DaemonLock(const std::string& path);
  DaemonLock(const DaemonLock&) = delete;
  DaemonLock& operator=(const DaemonLock&) = delete;
  ~DaemonLock();

 private:
  int file_;
};

}  // namespace kerntune
