// Backup and pruning, and what they and importing do about a full disk or a lock.
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "db/backup.h"
#include "server/cache/prune.h"
#include "tests/catch.h"
#include "tests/unit/cache/examples.h"

namespace kerntune::testing {
namespace {

namespace fs = std::filesystem;

// While one lives, SQLite's writes to files in the folder fail for lack of space after `room` more.
class FullDisk {
 public:
  FullDisk(const TempDir& folder, int room) {
    folder_ = fs::canonical(folder.path());
    room_ = room;
    // Which of the two it calls depends on how it was built.
    for (const char* call : {"pwrite", "pwrite64"}) {
      vfs_->xSetSystemCall(vfs_, call, reinterpret_cast<sqlite3_syscall_ptr>(&write));
    }
  }
  ~FullDisk() { vfs_->xSetSystemCall(vfs_, nullptr, nullptr); }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;

 private:
  static ssize_t write(int file, const void* bytes, size_t size, off_t offset) {
    const fs::path path = fs::read_symlink(fmt::format("/proc/self/fd/{}", file));
    const bool is_inside = path.string().starts_with(folder_.string() + "/");
    if (!is_inside || room_-- > 0) return pwrite(file, bytes, size, offset);
    errno = ENOSPC;
    return -1;
  }

  static inline fs::path folder_;
  static inline int room_ = 0;
  sqlite3_vfs* vfs_ = sqlite3_vfs_find(nullptr);
};

struct Upkeep {
  Upkeep() {
    const Tuned other{.kernel = gemm(96)};
    other.add_to(folder.file("other.db"));
    incoming = export_all(folder.file("other.db"));
    fs::remove(folder.file("other.db"));
    Tuned{}.add_to(db);
    Tuned{.kernel = gemm(32), .generator = kGeneratorVersion - 1, .created = 0}.add_to(db);
    Tuned{.target = generic_cuda(90), .created = 0}.add_to(db);
    before = export_all(db);
  }

  int64_t files() const { return std::distance(fs::directory_iterator(folder.path()), {}); }
  int64_t rows(const std::string& table) const {
    return Store(db).connection().integer("SELECT count(*) FROM " + table);
  }

  TempDir folder;
  std::string db = folder.file("cache.db");
  std::string backup = folder.file("backup.db");
  std::string before;
  std::string incoming;
};

TEST_CASE_METHOD(Upkeep, "a backup holds what was committed, while a writer is at work") {
  Store writer(db);
  Tuned{.kernel = gemm(16)}.add_to(writer);
  const std::string committed = export_all(db);
  const Transaction open = writer.transaction();
  Tuned{.kernel = gemm(8)}.add_to(writer);

  for (int run = 0; run < 2; ++run) {
    const int64_t bytes = back_up_database(db, backup);
    CHECK(bytes == fs::file_size(backup));
  }
  CHECK(fs::status(backup).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(files() == 4);  // With the database's two side files.
  CHECK(export_all(backup) == committed);
}

TEST_CASE_METHOD(Upkeep, "a backup replaces nothing but an earlier one") {
  fs::create_symlink(db, folder.file("link"));
  fs::create_hard_link(db, folder.file("twin"));
  for (const std::string& same : {db, db + "-wal", folder.file("link"), folder.file("twin")}) {
    CHECK_THROWS_WITH(back_up_database(db, same), has_text("the database itself"));
  }
  CHECK_THROWS_AS(back_up_database(db, folder.write("notes", "text")), InputError);
  CHECK_THROWS_AS(back_up_database(db, folder.path()), InputError);
  CHECK_THROWS_WITH(back_up_database(db, folder.file("no/folder")), has_text("No such file"));
  CHECK_THROWS_WITH(back_up_database(folder.file("none"), backup), has_text("does not exist"));
  const Store busy(backup);
  CHECK_THROWS_WITH(back_up_database(db, backup), has_text("in use"));
  Tuned{}.add_to(folder.file("idle.db"));
  CHECK_THROWS_WITH(back_up_database(db, folder.file("idle.db")), has_text("has been used"));
  CHECK(export_all(db) == before);
}

TEST_CASE_METHOD(Upkeep, "pruning removes what meets all conditions, and winners only if asked") {
  const auto [options, expected] = GENERATE(table<PruneOptions, ResultCounts>(
      {{PruneOptions{.older_than_seconds = 3600}, ResultCounts{0, 1, 1}},
       {PruneOptions{.older_than_seconds = 1e300}, ResultCounts{}},
       {PruneOptions{.stale = true, .winners = true}, ResultCounts{1, 1, 1}},
       {PruneOptions{.device = "cpu", .winners = true}, ResultCounts{2, 2, 2}},
       {PruneOptions{.device = "opencl", .winners = true}, ResultCounts{}},
       {PruneOptions{.stale = true, .device = "cuda"}, ResultCounts{}},
       {PruneOptions{.trials_only = true}, ResultCounts{0, 0, 3}}}));
  PruneOptions dry = options;
  dry.dry_run = true;
  CHECK(prune_results(db, dry).removed == expected);
  CHECK(export_all(db) == before);
  CHECK(prune_results(db, options).removed == expected);
  CHECK(rows("winners") == 3 - expected.winners);
  CHECK(rows("searches") == 3 - expected.searches);
  CHECK(rows("trials") == 3 - expected.trials);
}

TEST_CASE_METHOD(Upkeep, "pruning refuses options that say nothing or clash") {
  CHECK_THROWS_AS(prune_results(db, {.winners = true}), InputError);
  CHECK_THROWS_AS(prune_results(db, {.trials_only = true, .winners = true}), InputError);
  CHECK_THROWS_AS(prune_results(db, {.older_than_seconds = -1}), InputError);
  CHECK_THROWS_AS(prune_results(db, {.device = "tpu"}), InputError);
  CHECK(export_all(db) == before);
}

TEST_CASE_METHOD(Upkeep, "pruning shrinks an open database, and remembers wrong results") {
  Store daemon(db);
  const CacheKey key = key_of(gemm(64));
  Transaction transaction = daemon.transaction();
  daemon.add_trial(key, {.measurement = {Outcome::wrong_result}});
  for (int i = 0; i < 2500; ++i) daemon.add_trial(key, {.candidate = {std::string(2000, 'x')}});
  transaction.commit();

  const PruneReport report = prune_results(db, {.trials_only = true});
  CHECK(report.removed.trials == 2503);
  CHECK(report.bytes_after < report.bytes_before / 10);
  CHECK(report.bytes_after == fs::file_size(db));
  CHECK(daemon.trials(key).size() == 1);
}

TEST_CASE_METHOD(Upkeep, "pruning forgets kernels and targets only when no job can be using them") {
  const PruneOptions options{.device = "cpu", .winners = true};
  {
    const Store daemon(db);
    prune_results(db, options);
    CHECK(rows("kernels") == 2);
  }
  prune_results(db, options);
  CHECK(rows("kernels") == 1);
  CHECK(rows("targets") == 1);
}

TEST_CASE_METHOD(Upkeep, "a full disk is named, and loses nothing") {
  back_up_database(db, backup);
  {
    const FullDisk disk(folder, GENERATE(0, 12, 20));
    CHECK_THROWS_WITH(import_text(db, incoming), has_text("disk is full") && has_text(db));
    CHECK_THROWS_WITH(back_up_database(db, backup), has_text("disk is full"));
    CHECK_THROWS_WITH(prune_results(db, {.trials_only = true}), has_text("disk is full"));
  }
  CHECK(export_all(db) == before);
  CHECK(export_all(backup) == before);
  CHECK(import_text(db, incoming).added == ResultCounts{1, 1, 1});
  CHECK(files() == 2);
}

TEST_CASE_METHOD(Upkeep, "a locked database is named, and loses nothing") {
  {
    Store other(db);
    const Transaction lock = other.transaction();
    CHECK_THROWS_WITH(import_text(db, incoming, {.patience_seconds = 0.01}),
                      has_text(db + " is locked"));
    CHECK_THROWS_WITH(prune_results(db, {.trials_only = true, .patience_seconds = 0.01}),
                      has_text(db + " is locked"));
    CHECK(export_all(db) == before);
  }
  CHECK(import_text(db, incoming).added == ResultCounts{1, 1, 1});
}

TEST_CASE_METHOD(Upkeep, "a database on a full disk can be read, and backed up to another") {
  const TempDir elsewhere;
  if (GENERATE(false, true)) {
    Store crashed(db);
    crashed.connection().set_checkpoint_on_close(false);
    Tuned{.kernel = gemm(16)}.add_to(crashed);
    before = export_all(db);
  }
  const FullDisk disk(folder, 0);
  CHECK(export_all(db) == before);
  back_up_database(db, elsewhere.file("backup.db"));
  CHECK(export_all(elsewhere.file("backup.db")) == before);
}

}  // namespace
}  // namespace kerntune::testing
