// Trouble with the database is named, loses nothing, and passes once its cause has gone.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "tests/catch.h"
#include "tests/integration/farm/farm.h"

namespace kerntune::testing {
namespace {

const Arguments kTuneAnother{"tune",     "gemm.kern", "--set",       "M=2",
                             "--trials", "2",         "--reconnect", "100ms"};

struct TunedFarm : Farm {
  Process worker{*this, {"worker", "--device", "cpu"}};
  Json winner = result(*this, {"tune", "gemm.kern", "--trials", "2"});
  Rows trials = database().trials();

  void check_nothing_is_lost() const {
    CHECK(result(*this, {"lookup", "gemm.kern"}).at("schedule") == winner.at("schedule"));
    const Rows now = database().trials();
    CHECK(std::ranges::mismatch(trials, now).in1 == trials.end());
    CHECK(database().faults().empty());
    CHECK(database().is_sound());
  }
};

void limit_file_size(const Process& process, std::optional<rlim_t> bytes) {
  rlimit limit{};
  REQUIRE(prlimit(process.pid(), RLIMIT_FSIZE, nullptr, &limit) == 0);
  limit.rlim_cur = bytes.value_or(limit.rlim_max);
  REQUIRE(prlimit(process.pid(), RLIMIT_FSIZE, &limit, nullptr) == 0);
}

TEST_CASE_METHOD(TunedFarm, "a full disk fails new jobs, and holds up a detached one") {
  worker.signal(SIGSTOP);
  const std::string id = submit({"--set", "M=3", "--trials", "12"});
  limit_file_size(server(), 4096);
  worker.signal(SIGCONT);
  const Finished refused = run(kTuneAnother);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, has_text("daemon.db") && has_text("disk"));
  CHECK(eventually([&] { return job(id).at("reason").dump().find("disk") != std::string::npos; }));
  check_nothing_is_lost();

  limit_file_size(server(), std::nullopt);
  CHECK(result(*this, {"watch", id}).at("trials") == 12);
  CHECK(result(*this, kTuneAnother).at("trials") == 2);
  CHECK(database().trials().size() == 2 + 12 + 2);
  CHECK_FALSE(has_repeats(database().trials()));
  check_nothing_is_lost();
}

TEST_CASE_METHOD(TunedFarm, "a database that another process has locked is named, and still read") {
  {
    const Database holder(file("daemon.db"), /*writable=*/true);
    holder.query("BEGIN IMMEDIATE");
    Process embedded(*this, kTuneAnother + Arguments{"--db", "daemon.db"});
    for (const Finished& refused : {run(kTuneAnother), embedded.wait()}) {
      CHECK(refused.status == 1);
      CHECK_THAT(refused.err, has_text("daemon.db") && has_text("locked"));
    }
    check_nothing_is_lost();
  }
  CHECK(result(*this, kTuneAnother).at("trials") == 2);
  check_nothing_is_lost();
}

TEST_CASE_METHOD(TunedFarm,
                 "a truncated import adds nothing, and the whole one is served at once") {
  output({"tune", "gemm.kern", "--set", "M=2,3", "--trials", "1", "--db", "other.db"});
  output({"db", "export", "whole.jsonl", "--trials", "--db", "other.db"});
  const std::string whole = read_text(file("whole.jsonl"));
  CHECK(output({"db", "export", "--trials", "--db", "other.db"}) == whole);
  const size_t last_line = whole.rfind('\n', whole.size() - 2) + 1;
  for (const size_t length : {last_line, last_line - 20}) {
    write("cut.jsonl", whole.substr(0, length));
    const Finished refused = run({"db", "import", "cut.jsonl", "--db", "daemon.db"});
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, has_text("cut.jsonl:"));
    CHECK(run({"lookup", "gemm.kern", "--set", "M=2"}).status == 3);
    CHECK(database().trials() == trials);
  }
  CHECK(result(*this, {"db", "import", "whole.jsonl", "--db", "daemon.db"})
            .at("added")
            .at("winners") == 2);
  CHECK(run({"lookup", "gemm.kern", "--set", "M=2,3"}).status == 0);
  check_nothing_is_lost();
}

TEST_CASE_METHOD(TunedFarm, "backup and prune work beside the daemon") {
  CHECK(run({"db", "export", "daemon.db", "--db", "daemon.db"}).status == 2);
  CHECK_THAT(run({"db", "prune", "--db", "daemon.db", "--older-than", "30"}).err, has_text("unit"));
  CHECK(result(*this, {"db", "backup", "copy.db", "--db", "daemon.db"}).at("bytes") > 0);
  CHECK_THAT(run({"db", "export", "copy.db", "--db", "daemon.db"}).err, has_text("is a database"));
  const auto pruned = [&](const Arguments& options) {
    return result(*this, Arguments{"db", "prune", "--db", "daemon.db"} + options).at("removed");
  };
  CHECK(pruned({"--older-than", "90d"}).at("trials") == 0);
  CHECK(pruned({"--device", "cpu", "--winners", "--dry-run"}).at("winners") == 1);
  check_nothing_is_lost();
  CHECK(pruned({"--device", "cpu", "--winners"}).at("winners") == 1);
  CHECK(run({"lookup", "gemm.kern"}).status == 3);
  CHECK(result(*this, {"lookup", "gemm.kern", "--db", "copy.db"}).at("schedule") ==
        winner.at("schedule"));
}

}  // namespace
}  // namespace kerntune::testing
