// Stored code that must not be served: an older generator's, and whatever is damaged.
#include "server/cache/cache_reader.h"
#include "tests/catch.h"
#include "tests/unit/cache/examples.h"

namespace kerntune::testing {
namespace {

struct Distrusted {
  void run_sql(const std::string& sql) const {
    Connection(db, Connection::Mode::read_write).execute_script(sql);
  }

  // By kernel and by key.
  std::vector<KernelResult> served(const Kernel& kernel) const {
    CacheReader reader(db);
    const TargetQuery on{.exact = Store(db, Access::read_only).targets().at(0).target};
    return {reader.lookup({.kernels = {kernel}, .target = on, .include_program = true}, {}).at(0),
            reader.lookup({.target = on, .include_program = true, .keys = {kernel_key(kernel)}}, {})
                .at(0)};
  }

  TempDir folder;
  std::string db = folder.file("cache.db");
};

TEST_CASE_METHOD(Distrusted, "a version 2 database opens whole, and its winner gets new code") {
  run_sql(read_text(KERNTUNE_SOURCE_DIR "/tests/unit/db/version_2.sql"));
  const std::string exported = export_all(db);
  SECTION("as it is") {
    CHECK(Connection(db, Connection::Mode::read_only).integer("PRAGMA user_version") == 2);
  }
  SECTION("migrated") { CHECK(Store(db).connection().integer("PRAGMA user_version") == 4); }
  SECTION("imported") {
    db = folder.file("other.db");
    CHECK(import_text(db, exported).added == ResultCounts{1, 1, 1});
  }
  CHECK(export_all(db) == exported);

  Store store(db, Access::read_only);
  CHECK(store.damaged_winners().empty());
  const Kernel kernel = gemm(6, 24, 20);
  const Target target = store.targets().at(0).target;
  const Winner winner = store.winner(key_of(kernel, target)).value();
  for (const KernelResult& result : served(kernel)) {
    CHECK(result.stale);
    CHECK(result.time_ms == winner.score.time_ms);
    CHECK(result.program == generate(kernel, target, winner.score.candidate.schedule));
  }
}

TEST_CASE_METHOD(Distrusted, "the first generator's source is not served, though it is whole") {
  Winner old = Tuned{.generator = 1}.add_to(db);
  const Program today = std::exchange(old.program, {"older source"});
  Store(db).set_winner(key_of(gemm(64)), old);
  for (const KernelResult& result : served(gemm(64))) CHECK(result.program == today);
}

TEST_CASE_METHOD(Distrusted, "damaged code is generated again, and an import mends it") {
  const Winner winner = Tuned{}.add_to(db);
  const std::string exported = export_all(db);
  run_sql(std::string("UPDATE winners SET ") +
          GENERATE("source = replace(source, '+', '*')", "scratch_bytes = scratch_bytes + 1",
                   "launches = '[{'", "program_checksum = program_checksum + 1",
                   "program_checksum = NULL"));
  for (const KernelResult& result : served(gemm(64))) {
    CHECK(result.stale);
    CHECK(result.program == winner.program);
  }
  CHECK(Store(db).damaged_winners() == std::vector<std::string>{"gemm"});
  CHECK(import_text(db, exported).added.winners == 1);
  CHECK(Store(db).damaged_winners().empty());
}

TEST_CASE_METHOD(Distrusted, "a winner whose schedule is damaged is a miss, until an import") {
  Tuned{}.add_to(db);
  const std::string exported = export_all(db);
  run_sql(
      GENERATE("UPDATE winners SET schedule = schedule || ' '", "UPDATE winners SET config = '{'"));
  for (const KernelResult& result : served(gemm(64))) CHECK(result.status == ResultStatus::missing);
  CHECK(Store(db).damaged_winners().size() == 1);
  import_text(db, exported);
  for (const KernelResult& result : served(gemm(64))) CHECK(result.status == ResultStatus::found);
}

}  // namespace
}  // namespace kerntune::testing
