// A thin RAII layer over SQLite. Every failure throws DatabaseError. Not thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/location.h"
#include "tuner/base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace kerntune {

// Its message names the file and the cause.
class DatabaseError : public Error {
 public:
  DatabaseError(const std::string& path, const std::string& cause)
      : Error("database " + path + " " + cause) {}
};

// Another connection held a lock for longer than this one's patience.
class DatabaseLocked : public DatabaseError {
 public:
  explicit DatabaseLocked(const std::string& path)
      : DatabaseError(path, "is locked by another process") {}
};

// The system refused to create, grow or read a file, as on a full disk.
class DatabaseIoError : public DatabaseError {
 public:
  using DatabaseError::DatabaseError;
};

struct Blob {
  std::string_view bytes;
};

class Connection;

// One run of a prepared statement. It must not outlive its connection or overlap another run of the
// same SQL.
class Query {
 public:
  ~Query();
  Query(Query&& other) noexcept;
  Query& operator=(Query&&) = delete;

  // Binds the next parameter to a copy of the value.
  void bind(int64_t value);
  void bind(int value) { bind(int64_t{value}); }
  void bind(double value);
  void bind(std::string_view value);
  void bind(Blob value);

  // Moves to the next row, and returns whether there is one.
  bool next();
  // These read the row's columns from left to right. NULL reads as 0 or as empty.
  int64_t integer();
  double real();
  std::string text();

  // What `read` makes of the next row, if there is one. It throws std::invalid_argument for a value
  // that no writer gives.
  template <typename Read>
  std::optional<std::invoke_result_t<Read, Query&>> one(Read read) {
    if (!next()) return std::nullopt;
    try {
      return std::invoke(read, *this);
    } catch (const std::invalid_argument& error) {
      report_corrupt(error.what());
    }
  }
  // The same for all that are left.
  template <typename Read>
  auto all(Read read) {
    std::vector<std::invoke_result_t<Read, Query&>> records;
    while (auto record = one(read)) records.push_back(std::move(*record));
    return records;
  }

 private:
  [[noreturn]] void report_corrupt(const std::string& value) const;
  friend class Connection;
  Query(const Connection& connection, sqlite3_stmt* statement)
      : connection_(connection), statement_(statement) {}

  const Connection& connection_;
  sqlite3_stmt* statement_;
  int parameter_ = 0;
  int column_ = 0;
};

// Its SQL has one more function: checksum(VALUE...), the CRC-32 of texts and whole numbers.
class Connection {
 public:
  enum class Mode : uint8_t {
    read_write,  // Creates the file if it is missing.
    read_only,
    no_index,   // The same, and it does not write the log's shared index either.
    immutable,  // Read-only, with no locks or side files: for a file that nobody is writing.
    memory,     // An empty database; the path only appears in messages.
    temporary,  // The same, but it spills into a nameless file.
  };

  Connection(std::string path, Mode mode);

  const std::string& path() const { return path_; }
  Mode mode() const { return mode_; }

  // How long a statement waits for another connection's lock before it fails. At first, 10 s.
  void set_patience(double seconds);

  // Runs any number of statements that take no parameters.
  void execute_script(const std::string& sql);

  // Statements are prepared once and kept.
  template <typename... Values>
  Query query(std::string_view sql, const Values&... values) {
    Query started(*this, prepare(sql));
    (started.bind(values), ...);
    return started;
  }

  template <typename... Values>
  void execute(std::string_view sql, const Values&... values) {
    query(sql, values...).next();
  }

  // The first column of the first row, or 0 if there is none.
  template <typename... Values>
  int64_t integer(std::string_view sql, const Values&... values) {
    return query(sql, values...).one(&Query::integer).value_or(0);
  }

  // The number of rows that the last INSERT, UPDATE or DELETE wrote.
  int64_t changes() const;

  // Makes another file's tables known as `schema`.TABLE. From then on, errors name that file.
  void attach(const std::string& path, std::string_view schema);
  // Replaces all of `destination` with a snapshot of this database, without blocking its writers.
  void copy_to(Connection& destination);

  // Switches to write-ahead logging, waiting for other connections to allow it.
  void use_write_ahead_log();
  // Whether closing may move the write-ahead log into the file, as it does by default.
  void set_checkpoint_on_close(bool checkpoint);
  // Moves what it can of the log into the file, unless another connection is writing.
  void checkpoint();

  // From now on, a commit fails if the path no longer leads to the files that it leads to now.
  void guard_location();

 private:
  friend class Query;
  friend class Transaction;
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepare(std::string_view sql);
  void check(int status) const;

  std::string path_;
  Mode mode_;
  int patience_ms_ = 0;
  std::unique_ptr<Location> location_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

// Holds the write lock, so what is read inside stays true. Rolls back unless committed.
class Transaction {
 public:
  // A `read` transaction takes no lock, and sees the database as it was at its first query.
  enum class Kind : uint8_t { write, read };

  explicit Transaction(Connection& connection, Kind kind = Kind::write);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit();

 private:
  Connection& connection_;
  bool committed_ = false;
};

}  // namespace kerntune
