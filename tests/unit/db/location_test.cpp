// Links to a database, files that vanish while in use, and files that are left half written.
#include "db/location.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "db/open.h"
#include "db/partial_file.h"
#include "tests/catch.h"
#include "tests/support/temp_dir.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

struct Located {
  void write() { store.execute("INSERT INTO jobs VALUES (hex(randomblob(8)), '', x'', 0, 0)"); }

  testing::TempDir folder;
  std::string path = folder.file("cache.db");
  Connection store = open_database(path, Access::read_write);
};

TEST_CASE_METHOD(Located, "no symbolic link leads round the daemon's lock") {
  fs::create_symlink(path, folder.file("link.db"));
  fs::create_directory_symlink(folder.path(), folder.file("here"));
  {
    const DaemonLock first(folder.file("link.db"));
    CHECK_THROWS_WITH(DaemonLock(folder.file(GENERATE("cache.db", "here/cache.db"))),
                      has_text("in use by another"));
  }
  CHECK_NOTHROW(DaemonLock(path));
}

TEST_CASE_METHOD(Located, "a database with a hard link is only read") {
  write();
  fs::create_hard_link(path, folder.file("twin.db"));
  for (const std::string& name : {path, folder.file("twin.db")}) {
    CHECK_THROWS_WITH(open_database(name, Access::read_write), has_text("hard link"));
  }
  CHECK(open_database(path, Access::read_only).integer("SELECT count(*) FROM jobs") == 1);
}

TEST_CASE_METHOD(Located, "nothing is committed to files that have gone") {
  write();
  SECTION("deleted") { fs::remove(path + GENERATE("", "-wal")); }
  SECTION("replaced") { fs::rename(folder.write("other.db", ""), path); }
  SECTION("moved, and put back") {
    fs::rename(path, folder.file("moved.db"));
    CHECK_THROWS_AS(write(), DatabaseError);
    fs::rename(folder.file("moved.db"), path);
    write();
    CHECK(store.integer("SELECT count(*) FROM jobs") == 2);
    return;
  }
  CHECK_THROWS_WITH(write(), has_text("was deleted, moved or replaced") && has_text(path));
}

TEST_CASE("a process that is killed leaves no partial file") {
  const testing::TempDir folder;
  const pid_t child = fork();
  if (child == 0) {
    setpgid(0, 0);
    const PartialFile partial(folder.file("backup.db"));
    std::ofstream(partial.path()) << "half";
    kill(-getpid(), SIGKILL);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WTERMSIG(status) == SIGKILL);
  for (int i = 0; i < 6000 && !fs::is_empty(folder.path()); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("a partial file sweeps away those that were abandoned, and none in use") {
  const testing::TempDir folder;
  fs::create_directory(folder.file(".kerntune-partial-abcdef"));
  folder.write(".kerntune-partial-abcdef/file", "half");
  {
    const PartialFile first(folder.file("first"));
    std::ofstream(first.path()) << "whole";
    const PartialFile second(folder.file("second"));
    first.put_in_place(/*durable=*/true);
  }
  CHECK(testing::read_text(folder.file("first")) == "whole");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

}  // namespace
}  // namespace kerntune
