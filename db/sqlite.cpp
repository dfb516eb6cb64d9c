#include "db/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <zlib.h>

#include <cctype>
#include <cerrno>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

namespace kerntune {
namespace {

constexpr double kDefaultPatienceSeconds = 10;
constexpr int kCheckpointPages = 1000;  // SQLite's own default.

std::string cause_of(int status, const char* detail, int system_error) {
  switch (status & 0xff) {
    case SQLITE_NOTADB: return "is not a kerntune database: it is not an SQLite file";
    case SQLITE_CORRUPT: return fmt::format("is corrupt ({}); restore it or move it away", detail);
    case SQLITE_READONLY: return fmt::format("is not writable ({})", detail);
    case SQLITE_FULL: return "cannot grow: the disk is full";
    case SQLITE_IOERR:
      // SQLite reports some failures to grow, such as that of its shared index, in this way.
      if (system_error == ENOSPC) return "cannot grow: the disk is full";
      if (system_error == 0) return fmt::format("failed: {}", detail);
      return fmt::format("failed: {} ({})", detail, std::generic_category().message(system_error));
    case SQLITE_CANTOPEN: return fmt::format("cannot be opened ({})", detail);
    default: return fmt::format("failed: {}", detail);
  }
}

// Always a URI, so that no file name has a special meaning, as ":memory:" otherwise does.
std::string uri_of(const std::string& path, Connection::Mode mode) {
  if (mode == Connection::Mode::memory) return "file::memory:";
  if (mode == Connection::Mode::temporary) return "";
  std::string uri = "file://";
  for (const unsigned char c : std::filesystem::absolute(path).string()) {
    uri += std::isalnum(c) != 0 || c == '/' ? std::string(1, static_cast<char>(c))
                                            : fmt::format("%{:02x}", c);
  }
  if (mode == Connection::Mode::no_index) return uri + "?readonly_shm=1";
  return mode == Connection::Mode::immutable ? uri + "?immutable=1" : uri;
}

// Databases hold its results. Each value ends with a zero byte.
void checksum_function(sqlite3_context* context, int count, sqlite3_value** values) {
  uLong sum = 0;
  for (sqlite3_value* value : std::span(values, count)) {
    const unsigned char* text = sqlite3_value_text(value);
    if (text != nullptr) sum = crc32(sum, text, sqlite3_value_bytes(value) + 1);
  }
  sqlite3_result_int64(context, static_cast<int64_t>(sum));
}

// Before 3.51.3, a checkpoint can miss that another connection has just reset the log, and later
// ones then skip that commit (sqlite.org/wal.html#walresetbug). Only a writer resets the log, so a
// second connection holds the write lock meanwhile. A FULL checkpoint would not do: if it cannot
// get that lock, it goes on without.
void checkpoint_without_writers(sqlite3* handle, const char* schema) {
  sqlite3* holder = nullptr;
  if (sqlite3_open_v2(sqlite3_db_filename(handle, schema), &holder, SQLITE_OPEN_READWRITE,
                      nullptr) == SQLITE_OK &&
      sqlite3_exec(holder, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr) == SQLITE_OK) {
    sqlite3_wal_checkpoint_v2(handle, schema, SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  }
  sqlite3_close(holder);
}

// It takes the place of SQLite's automatic checkpoints. A later commit makes up for one that fails.
int after_commit(void* /*context*/, sqlite3* handle, const char* schema, int log_pages) {
  if (log_pages >= kCheckpointPages) checkpoint_without_writers(handle, schema);
  return SQLITE_OK;
}

}  // namespace

Query::~Query() { sqlite3_reset(statement_); }

Query::Query(Query&& other) noexcept
    : connection_(other.connection_),
      statement_(std::exchange(other.statement_, nullptr)),
      parameter_(other.parameter_),
      column_(other.column_) {}

bool Query::next() {
  column_ = 0;
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_.check(status);
  return status == SQLITE_ROW;
}

int64_t Query::integer() { return sqlite3_column_int64(statement_, column_++); }

double Query::real() { return sqlite3_column_double(statement_, column_++); }

std::string Query::text() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const int size = sqlite3_column_bytes(statement_, column_++);
  return size == 0 ? std::string() : std::string(bytes, size);
}

void Query::report_corrupt(const std::string& value) const {
  throw DatabaseError(connection_.path(), "is corrupt: a row holds " + value);
}

void Query::bind(int64_t value) {
  connection_.check(sqlite3_bind_int64(statement_, ++parameter_, value));
}

void Query::bind(double value) {
  connection_.check(sqlite3_bind_double(statement_, ++parameter_, value));
}

// SQLite takes a null pointer for NULL, and an empty view may hold one.
void Query::bind(std::string_view value) {
  connection_.check(sqlite3_bind_text64(statement_, ++parameter_, value.empty() ? "" : value.data(),
                                        value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(Blob value) {
  connection_.check(sqlite3_bind_blob64(statement_, ++parameter_,
                                        value.bytes.empty() ? "" : value.bytes.data(),
                                        value.bytes.size(), SQLITE_TRANSIENT));
}

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Connection::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Connection::Connection(std::string path, Mode mode) : path_(std::move(path)), mode_(mode) {
  const int access = mode == Mode::read_only || mode == Mode::no_index || mode == Mode::immutable
                         ? SQLITE_OPEN_READONLY
                         : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(uri_of(path_, mode).c_str(), &handle,
                                     access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  check(status);
  set_patience(kDefaultPatienceSeconds);
  sqlite3_wal_hook(handle, after_commit, nullptr);
  check(sqlite3_create_function(handle, "checksum", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr,
                                checksum_function, nullptr, nullptr));
}

void Connection::set_patience(double seconds) {
  patience_ms_ = static_cast<int>(seconds * 1000);
  check(sqlite3_busy_timeout(handle_.get(), patience_ms_));
}

void Connection::execute_script(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Connection::changes() const { return sqlite3_changes64(handle_.get()); }

void Connection::attach(const std::string& path, std::string_view schema) {
  path_ = path;
  execute("ATTACH ? AS ?", uri_of(path, Mode::read_write), schema);
}

void Connection::copy_to(Connection& destination) {
  sqlite3* const to = destination.handle_.get();
  sqlite3_backup* const backup = sqlite3_backup_init(to, "main", handle_.get(), "main");
  if (backup == nullptr) destination.check(sqlite3_errcode(to));
  // In one step, because a copy made in several starts over whenever the source is written.
  const int status = sqlite3_backup_step(backup, -1);
  const int finished = sqlite3_backup_finish(backup);
  if (status == SQLITE_BUSY) check(status);
  destination.check(status == SQLITE_DONE ? finished : status);
}

void Connection::use_write_ahead_log() {
  // The switch upgrades a read lock, and SQLite does not wait for that by itself.
  constexpr int kPauseMs = 10;
  int status = SQLITE_BUSY;
  for (int waited = 0; status == SQLITE_BUSY && waited <= patience_ms_; waited += kPauseMs) {
    if (waited > 0) sqlite3_sleep(kPauseMs);
    sqlite3_busy_timeout(handle_.get(), 0);
    status = sqlite3_exec(handle_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
    sqlite3_busy_timeout(handle_.get(), patience_ms_);
  }
  check(status);
}

void Connection::set_checkpoint_on_close(bool checkpoint) {
  check(sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, checkpoint ? 0 : 1,
                          nullptr));
}

void Connection::checkpoint() { checkpoint_without_writers(handle_.get(), "main"); }

void Connection::guard_location() {
  location_ = std::make_unique<Location>(path_);
  const auto refuses = [](void* at) { return static_cast<Location*>(at)->is_unchanged() ? 0 : 1; };
  sqlite3_commit_hook(handle_.get(), refuses, location_.get());
}

sqlite3_stmt* Connection::prepare(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) {
    return known->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement,
                           nullptr));
  statements_[std::string(sql)].reset(statement);
  return statement;
}

void Connection::check(int status) const {
  if (status == SQLITE_OK) return;
  const int kind = status & 0xff;
  if (kind == SQLITE_BUSY) throw DatabaseLocked(path_);
  if (sqlite3_extended_errcode(handle_.get()) == SQLITE_CONSTRAINT_COMMITHOOK) {
    throw DatabaseError(path_, Location::kMoved);
  }
  const std::string cause =
      cause_of(status, sqlite3_errmsg(handle_.get()), sqlite3_system_errno(handle_.get()));
  if (kind == SQLITE_IOERR || kind == SQLITE_FULL || kind == SQLITE_CANTOPEN) {
    throw DatabaseIoError(path_, cause);
  }
  throw DatabaseError(path_, cause);
}

Transaction::Transaction(Connection& connection, Kind kind) : connection_(connection) {
  connection_.execute(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  // This fails, harmlessly, if the error that brought us here has rolled back already.
  if (!committed_) sqlite3_exec(connection_.handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  connection_.execute("COMMIT");
  committed_ = true;
}

}  // namespace kerntune
