#include "db/store.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/catch.h"
#include "tests/support/temp_dir.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;
using testing::read_text;
using testing::TempDir;

Target example_target(int threads = 2) {
  return {.model = "Example CPU",
          .isa = "avx2",
          .threads = threads,
          .compiler = "gcc 12.2.0",
          .flags = {"-O2", "-fopenmp"},
          .limits = {32, 16, 32 << 10, 512 << 10}};
}

CacheKey add_subject(Store& store, const Target& target = example_target()) {
  store.add_kernel({"kernel-key", "scale", std::string("\0\xff", 2)});
  store.add_target({.target = target, .cores = 8});
  return {"kernel-key", target_key(target)};
}

Winner example_winner() {
  return {.score = {{"tiled", {{"knob", 4}}}, 2.5, 4}, .program = {"source", 64}, .raced = true};
}

CacheKey write_example(const std::string& path) {
  Store store(path);
  CacheKey key = add_subject(store);
  store.set_winner(key, example_winner());
  return key;
}

void run_sql(const std::string& path, const std::string& sql) {
  Connection(path, Connection::Mode::read_write).execute_script(sql);
}

void check_refused(const TempDir& folder, const std::string& path, const std::string& cause) {
  const std::string before = read_text(path);
  const auto count_files = [&] { return std::distance(fs::directory_iterator(folder.path()), {}); };
  const auto files = count_files();
  CHECK_THROWS_WITH(Store(path), has_text(cause) && has_text(path));
  CHECK((read_text(path) == before));
  CHECK(count_files() == files);
}

TEST_CASE("what is stored comes back after reopening") {
  const TempDir folder;
  const std::string path = folder.file("new/folders/a cache?#%.db");
  const CacheKey key = write_example(path);
  REQUIRE(fs::exists(path));
  {
    Store store(path);
    store.add_trial(key, {.space = "all",
                          .phase = Phase::race,
                          .candidate = {"broken", {{"knob", -2}}},
                          .measurement = {.outcome = Outcome::crash, .message = "bad \xff byte"}});
    store.add_search(key, {.space = "all",
                           .granted = {10, 0},
                           .had = {3.5, 7},
                           .ending = SearchEnding::stopped,
                           .best = example_winner().score});
  }
  Store store(path);
  const Winner winner = store.winner(key).value();
  CHECK(winner.score.candidate.config == KnobValues{{"knob", 4}});
  CHECK(winner.score.time_ms == 2.5);
  CHECK(winner.score.baseline_ms == 4);
  CHECK(winner.program == Program{"source", 64});
  CHECK(winner.raced);

  const StoredTrial trial = store.trials(key).at(0);
  CHECK(trial.phase == Phase::race);
  CHECK(trial.candidate.schedule == "broken");
  CHECK(trial.measurement.outcome == Outcome::crash);
  CHECK(trial.measurement.message == "bad \xff byte");

  const StoredSearch search = store.searches(key, "all").at(0);
  CHECK(search.granted.seconds == 10);
  CHECK(search.had.trials == 7);
  CHECK(search.ending == SearchEnding::stopped);
  CHECK(store.searches(key, "another").empty());

  CHECK_FALSE(store.winner({key.kernel, target_key(example_target(1))}));
  store.depose_winner(key);
  CHECK_FALSE(store.winner(key));
}

TEST_CASE("a GPU's limits, TF32 and launches come back") {
  Target gpu = generic_cuda(90);
  gpu.tf32 = true;
  Winner winner = example_winner();
  winner.program.launches = {{"first", 4096, 256, 65536}, {"second", 1, 32, 0}};
  if (GENERATE(false, true)) {
    winner.program.launches.push_back(
        {.function = "third", .grid = {{}, {2, 8, 1, 16}}, .prepares = true});
    winner.program.prepared_bytes = 64;
    winner.program.scalars = {7, 100};
  }
  const TempDir folder;
  Store store(folder.file("cache.db"));
  const CacheKey key = add_subject(store, gpu);
  store.set_winner(key, winner);
  CHECK(store.targets().at(0).target == gpu);
  CHECK(store.winner(key).value().program == winner.program);
}

TEST_CASE("targets are listed by when they were last seen") {
  Target other = example_target();
  other.compiler = "clang 14.0.6";
  const TempDir folder;
  Store store(folder.file("cache.db"));
  add_subject(store);
  add_subject(store, other);
  CHECK(store.targets().at(0).target == other);
  store.mark_seen(example_target(8));
  CHECK(store.targets().at(0).target == example_target());
  CHECK(store.targets().size() == 2);
}

TEST_CASE("a transaction that is not committed leaves nothing") {
  const TempDir folder;
  Store store(folder.file("cache.db"));
  const CacheKey key = add_subject(store);
  {
    const Transaction transaction = store.transaction();
    store.set_winner(key, example_winner());
  }
  CHECK_FALSE(store.winner(key));
}

TEST_CASE("a commit survives SIGKILL, and an open transaction does not") {
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  const CacheKey key = write_example(path);
  const pid_t child = fork();
  if (child == 0) {
    Store store(path);
    store.add_trial(key, {});
    const Transaction transaction = store.transaction();
    store.depose_winner(key);
    raise(SIGKILL);
  }
  REQUIRE(waitpid(child, nullptr, 0) == child);
  Store store(path, GENERATE(Access::read_only, Access::read_write));
  CHECK(store.trials(key).at(0).created > 0);
  CHECK(store.winner(key));
}

TEST_CASE("nothing is filed under an unknown kernel or target") {
  const TempDir folder;
  Store store(folder.file("cache.db"));
  const CacheKey key = add_subject(store);
  CHECK_THROWS_AS(store.set_winner({"other", key.target}, example_winner()), DatabaseError);
  CHECK_THROWS_AS(store.set_winner({key.kernel, "other"}, example_winner()), DatabaseError);
}

TEST_CASE("a version 1 database opens") {
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  run_sql(path, read_text(KERNTUNE_SOURCE_DIR "/tests/unit/db/version_1.sql"));
  Store store(path, GENERATE(Access::read_only, Access::read_write));
  const CacheKey key{"kernel-key", target_key(example_target())};
  CHECK(store.targets().at(0).target == example_target());
  CHECK(store.targets().at(0).cores == 8);
  CHECK(store.trials(key).at(1).measurement.message == "SIGSEGV");
  const Winner winner = store.winner(key).value();
  CHECK(winner.score.candidate.schedule == "tiled");
  CHECK(winner.program == Program{});
  CHECK(winner.generator == 1);
  CHECK(store.searches(key).at(0).created == 1003);
}

TEST_CASE("an unfit file is named as the cause and left untouched") {
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  SECTION("not SQLite") {
    folder.write("cache.db", std::string(GENERATE(1, 2, 99, 5000), 'x'));
    check_refused(folder, path, "not an SQLite file");
  }
  SECTION("another application's") {
    run_sql(path, GENERATE("CREATE TABLE notes (text)", "PRAGMA application_id = 7",
                           "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)"));
    check_refused(folder, path, "another application");
  }
  SECTION("another application's, with a log that it has not applied") {
    {
      Connection other(path, Connection::Mode::read_write);
      other.set_checkpoint_on_close(false);
      other.execute_script("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)");
    }
    check_refused(folder, path, "another application");
  }
  SECTION("newer") {
    write_example(path);
    run_sql(path, "PRAGMA user_version = 999");
    check_refused(folder, path, "newer kerntune");
    CHECK_THROWS_WITH(Store(path, Access::read_only), has_text("newer kerntune"));
  }
  SECTION("truncated") {
    write_example(path);
    fs::resize_file(path, fs::file_size(path) / 2);
    check_refused(folder, path, "corrupt");
  }
  SECTION("overwritten") {
    write_example(path);
    std::string bytes = read_text(path);
    folder.write("cache.db", bytes.replace(bytes.size() - 8192, 8192, 8192, '\xee'));
    check_refused(folder, path, "corrupt");
  }
}

TEST_CASE("a path that cannot hold a database is refused") {
  const TempDir folder;
  CHECK_THROWS_WITH(Store(folder.path()), has_text("is a folder"));
  CHECK_THROWS_WITH(Store(folder.write("file", "text") + "/cache.db"), has_text("not writable"));
  CHECK_THROWS_AS(Store(""), InputError);
}

TEST_CASE("a database without write permission serves look-ups only") {
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  const CacheKey key = write_example(path);
  const fs::path locked = GENERATE(true, false) ? fs::path(path) : folder.path();
  fs::permissions(locked, fs::perms::owner_write, fs::perm_options::remove);
  CHECK(Store(path, Access::read_only).winner(key));
  // Permissions do not bind root.
  if (geteuid() != 0) check_refused(folder, path, "not writable");
  fs::permissions(locked, fs::perms::owner_write, fs::perm_options::add);
  CHECK_NOTHROW(write_example(path));
}

TEST_CASE("a missing or empty file is an empty database") {
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  CHECK(Store(path, Access::read_only).targets().empty());
  CHECK_FALSE(fs::exists(path));
  folder.write("cache.db", "");
  Store reader(path, Access::read_only);
  CHECK(reader.targets().empty());
  CHECK_THROWS_AS(add_subject(reader), DatabaseError);
  CHECK(fs::file_size(path) == 0);
  CHECK_NOTHROW(write_example(path));
}

TEST_CASE("several connections create and fill one file at once") {
  constexpr int kWriters = 6;
  constexpr int kTrialsEach = 20;
  const TempDir folder;
  const std::string path = folder.file("cache.db");
  std::vector<std::string> errors(kWriters);
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (std::string& error : errors) {
    writers.emplace_back([&path, &error] {
      try {
        Store store(path);
        const CacheKey key = add_subject(store);
        for (int i = 0; i < kTrialsEach; ++i) store.add_trial(key, {});
      } catch (const Error& failure) {
        error = failure.what();
      }
    });
  }
  writers.clear();
  CHECK(errors == std::vector<std::string>(kWriters));
  Store store(path);
  CHECK(store.trials(add_subject(store)).size() == kWriters * kTrialsEach);
}

}  // namespace
}  // namespace kerntune
