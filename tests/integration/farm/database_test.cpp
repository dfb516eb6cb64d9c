// The commands, on a database that is old, damaged, gone, mistyped or in a bad place.
#include <optional>

#include "tests/catch.h"
#include "tests/integration/farm/farm.h"

namespace kerntune::testing {
namespace {

namespace fs = std::filesystem;

const Arguments kTuneOnce{"tune", "gemm.kern", "--trials", "1", "--threads", "1"};
const Arguments kOneThread{"gemm.kern", "--threads", "1"};

void change(const Sandbox& sandbox, const std::string& sql) {
  Database(sandbox.file("cache.db"), /*writable=*/true).query(sql);
}

TEST_CASE("a version 2 database answers without a daemon, and never with its old source") {
  const Sandbox sandbox;
  const Finished miss = sandbox.run(Arguments{"lookup", "--json"} + kOneThread);
  const std::string here = Json::parse(miss.out).at("target").at("key");
  Database(sandbox.write("cache.db", ""), /*writable=*/true)
      .query(read_text(KERNTUNE_SOURCE_DIR "/tests/unit/db/version_2.sql"));
  change(sandbox, "UPDATE targets SET key = '" + here + "'");
  change(sandbox, "UPDATE winners SET source = '/* older source */' || source");
  const std::string before = read_text(sandbox.file("cache.db"));

  const Json found = result(sandbox, Arguments{"lookup"} + kOneThread);
  CHECK(found.at("stale") == true);
  const Arguments emit = Arguments{"emit", "-o", "-"} + kOneThread;
  CHECK(sandbox.output(emit) ==
        sandbox.output(emit + Arguments{"--schedule", found.at("schedule")}));
  CHECK((read_text(sandbox.file("cache.db")) == before));
  CHECK(result(sandbox, kTuneOnce).at("cached") == false);
  CHECK(result(sandbox, Arguments{"lookup"} + kOneThread).at("stale") == false);
}

TEST_CASE("a flipped bit in a stored source is not served, and doctor reports it") {
  const Sandbox sandbox;
  sandbox.output(kTuneOnce);
  const Arguments emit = Arguments{"emit", "-o", "-"} + kOneThread;
  const std::string source = sandbox.output(emit);
  std::string bytes = read_text(sandbox.file("cache.db"));
  for (size_t at = 0; (at = bytes.find("kt_kernel", at)) != std::string::npos;) bytes[at] ^= 1;
  sandbox.write("cache.db", bytes);

  CHECK(sandbox.output(emit) == source);
  const Finished doctor = sandbox.run({"doctor", "--device", "cpu"});
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out, has_text("1 damaged result: gemm"));
}

TEST_CASE("verify reopens a false time, and says so") {
  const Sandbox sandbox;
  sandbox.output(kTuneOnce);
  change(sandbox, "UPDATE winners SET time_ms = 1e-9");
  const Finished verified = sandbox.run(Arguments{"verify"} + kOneThread);
  CHECK(verified.status == 0);
  CHECK_THAT(verified.out, has_text("reopened"));
  CHECK_THAT(verified.err, has_text("far from its stored 1e-09 ms"));
  CHECK(result(sandbox, kTuneOnce).at("time_ms") > 1e-7);
}

TEST_CASE("db unban lifts the bans of the kernels that it is given") {
  const Sandbox sandbox;
  sandbox.output(kTuneOnce);
  sandbox.output({"db", "export", "earlier.jsonl"});
  change(sandbox, "UPDATE trials SET outcome = 'wrong_result'; DELETE FROM winners");
  CHECK_THAT(sandbox.output({"db", "import", "earlier.jsonl"}), has_text("kerntune db unban"));
  CHECK(sandbox.run(Arguments{"lookup"} + kOneThread).status == 3);
  CHECK(result(sandbox, {"db", "unban", "gemm.kern", "--set", "M=7"}).at("schedules") == 0);
  CHECK(sandbox.run({"db", "unban", "--set", "M=7"}).status == 2);
  CHECK_THAT(sandbox.output({"db", "unban", "gemm.kern"}),
             has_text("unbanned 1 schedule and restored 1 winner"));
  CHECK(result(sandbox, kTuneOnce).at("cached") == true);
}

TEST_CASE("verify does not create a mistyped database") {
  const Sandbox sandbox;
  const Finished finished = sandbox.run({"verify", "gemm.kern", "--db", "new/typo.db"});
  CHECK(finished.status == 3);
  CHECK_THAT(finished.err, has_text("new/typo.db does not exist"));
  CHECK_FALSE(fs::exists(sandbox.file("new")));
}

TEST_CASE("a link to a daemon's database does not admit a second daemon") {
  const Farm farm;
  if (GENERATE(true, false)) {
    fs::create_symlink("daemon.db", farm.file("link.db"));
  } else {
    fs::create_hard_link(farm.file("daemon.db"), farm.file("link.db"));
  }
  const Finished second = farm.run({"serve", "--listen", "127.0.0.1:0", "--db", "link.db"});
  CHECK(second.status == 1);
  CHECK_THAT(second.err, has_text("in use by another") || has_text("hard link"));
}

TEST_CASE("a daemon whose database is deleted fails its jobs, and says why") {
  Farm farm;
  CompileGate::install(farm);
  std::optional<CompileGate> gate(farm);
  const Process worker(farm, {"worker", "--device", "cpu"});
  Process running(farm, kTuneOnce);
  REQUIRE(eventually([&] { return gate->is_reached(); }));
  fs::remove(farm.file("daemon.db"));
  gate.reset();
  for (const Finished& refused :
       {running.wait(), farm.run(kTuneOnce + Arguments{"--reconnect", "100ms"})}) {
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, has_text("daemon.db was deleted"));
  }
  CHECK_THAT(farm.server().err(), has_text("daemon.db was deleted"));
  CHECK_THAT(farm.run({"doctor", "--device", "cpu"}).out, has_text("daemon.db was deleted"));
}

TEST_CASE("with the database and TMPDIR on a full disk, results can be read and saved elsewhere") {
  const Sandbox sandbox;
  sandbox.output(kTuneOnce);
  fs::create_directory(sandbox.file("disk"));
  const std::string program = KERNTUNE_BIN_DIR "/kerntune";
  const auto on_small_disk = [&](const std::string& script) {
    const std::string mounted = "mount -t tmpfs -o size=1m none disk; " + script;
    return Process(sandbox, {"-rm", "sh", "-ec", mounted, program}, "unshare").wait();
  };
  if (on_small_disk("").status != 0) {
    WARN("skipped: this system allows no private mount");
    return;
  }
  const Finished finished = on_small_disk(R"(
      cp cache.db disk; cat /dev/zero > disk/filler || true
      export KERNTUNE_DB=disk/cache.db TMPDIR=$PWD/disk
      "$0" lookup gemm.kern --threads 1
      "$0" emit gemm.kern --threads 1 -o gemm.c
      "$0" emit gemm.kern --threads 1 -o gemm.so
      "$0" db backup copy.db)");
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  CHECK(result(sandbox, Arguments{"lookup", "--db", "copy.db"} + kOneThread).at("cached") == true);
}

TEST_CASE("a database on NFS gets a warning") {
  Sandbox sandbox;
  CHECK_THAT(sandbox.run({"doctor", "--device", "cpu"}).out, !has_text("NFS"));
  sandbox.write("nfs.c", R"(#include <sys/vfs.h>
      int statfs(const char* path, struct statfs* answer) { answer->f_type = 0x6969; return 0; })");
  REQUIRE(Process(sandbox, {"-shared", "-fPIC", "nfs.c", "-o", "nfs.so"}, "cc").wait().status == 0);
  sandbox.environment["LD_PRELOAD"] = sandbox.file("nfs.so");
  sandbox.environment["ASAN_OPTIONS"] += ":verify_asan_link_order=0";
  CHECK_THAT(sandbox.run(kTuneOnce).err, has_text("warning: the database") && has_text("on NFS"));
  CHECK_THAT(sandbox.output({"doctor", "--device", "cpu"}), has_text("on NFS"));
  CHECK_THAT(Daemon(sandbox).process.err(), has_text("on NFS"));
}

}  // namespace
}  // namespace kerntune::testing
