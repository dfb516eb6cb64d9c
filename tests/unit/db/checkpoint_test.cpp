// SQLite before 3.51.3 loses a commit that resets the log just as a checkpoint begins.
#include <sqlite3.h>

#include <functional>
#include <utility>

#include "db/open.h"
#include "tests/catch.h"
#include "tests/support/temp_dir.h"

namespace kerntune {
namespace {

// Opens a database, and runs `action` once from inside that connection's next checkpoint.
class Intruded {
 public:
  explicit Intruded(const std::string& path) : connection(open_and_note_handle(path)) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(handle_, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
    real_ = file->pMethods;
    methods_ = *real_;
    // A checkpoint calls this between its two looks at the log, if another connection has written.
    methods_.xUnfetch = [](sqlite3_file* self, sqlite3_int64 offset, void* page) {
      intrude();
      return real_->xUnfetch(self, offset, page);
    };
    // Only a checkpoint writes the file itself.
    methods_.xWrite = [](sqlite3_file* self, const void* bytes, int size, sqlite3_int64 offset) {
      intrude();
      return real_->xWrite(self, bytes, size, offset);
    };
    file->pMethods = &methods_;
  }

  static inline std::function<void()> action;
  Connection connection;

 private:
  static Connection open_and_note_handle(const std::string& path) {
    const auto note = +[](sqlite3* handle, char**, const void*) {
      handle_ = handle;
      return SQLITE_OK;
    };
    sqlite3_auto_extension(reinterpret_cast<void (*)()>(note));
    Connection opened = open_database(path, Access::read_write);
    sqlite3_reset_auto_extension();
    return opened;
  }

  static void intrude() {
    if (action) std::exchange(action, nullptr)();
  }

  static inline sqlite3* handle_ = nullptr;
  static inline const sqlite3_io_methods* real_ = nullptr;
  static inline sqlite3_io_methods methods_{};
};

struct Rivals {
  Rivals() {
    writer.execute_script("CREATE TABLE bulk (data); CREATE TABLE notes (text)");
    writer.set_patience(0);
  }

  static void add_pages(Connection& connection, int pages) {
    connection.execute("INSERT INTO bulk VALUES (randomblob(?))", pages * 4096);
  }

  void write_during_next_checkpoint() {
    Intruded::action = [this] {
      try {
        writer.execute("INSERT INTO notes VALUES ('acknowledged')");
        ++acknowledged;
      } catch (const DatabaseLocked&) {
        ++kept_out;
      }
    };
  }

  testing::TempDir folder;
  Connection writer = open_database(folder.file("cache.db"), Access::read_write);
  Intruded other{folder.file("cache.db")};
  int acknowledged = 0;
  int kept_out = 0;
};

TEST_CASE_METHOD(Rivals, "a checkpoint loses no commit that races with it") {
  add_pages(writer, 50);
  writer.checkpoint();
  write_during_next_checkpoint();
  other.connection.checkpoint();
  REQUIRE(acknowledged + kept_out == 1);

  add_pages(writer, 100);
  writer.checkpoint();
  Connection file_alone(folder.file("cache.db"), Connection::Mode::immutable);
  CHECK(file_alone.integer("SELECT count(*) FROM notes") == acknowledged);
  CHECK(file_alone.integer("SELECT count(*) FROM bulk") == 2);
  CHECK_NOTHROW(check_pages(file_alone));
}

TEST_CASE_METHOD(Rivals, "a long log is moved into the file by itself, with writers kept out") {
  Transaction transaction(other.connection);
  add_pages(other.connection, 1100);
  write_during_next_checkpoint();
  transaction.commit();
  CHECK(kept_out == 1);
  CHECK(std::filesystem::file_size(folder.file("cache.db")) > 1100 * 4096);
}

}  // namespace
}  // namespace kerntune
