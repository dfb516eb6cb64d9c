#include <cstdlib>

#include "client/cli/arguments/values.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/serve.h"
#include "client/cli/connection/connection.h"
#include "tests/catch.h"
#include "tests/support/temp_dir.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

// Sets a variable, or with a null value removes it, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  ~ScopedVariable() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> old_;
};

struct Groups {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  TuningOptions search;
  ServerOptions daemon;
};

// The shared groups, as commands compose them.
Groups parsed(const std::vector<std::string>& arguments) {
  Groups groups;
  Parser parser("");
  const Action nothing = printing("");
  parser.root()
      .add("serve", "", nothing)
      .with(db_option, groups.store)
      .with(daemon_options, groups.daemon);
  parser.root().add("status", "", nothing).with(server_options, groups.store);
  parser.root()
      .add("tune", "", nothing)
      .with(kernel_options, groups.kernels)
      .with(store_options, groups.store)
      .with(target_options, groups.target)
      .with(search_options, groups.search);
  parser.parse(arguments);
  return groups;
}

// With the program's own commands. None is run.
void parse_only(const std::vector<std::string>& arguments) {
  Parser parser("");
  for (const auto add : kCommands) add(parser.root());
  parser.parse(arguments);
}

TEST_CASE("durations are read with their units") {
  const auto [text, milliseconds] = GENERATE(table<std::string, int64_t>({{"500ms", 500},
                                                                          {"30s", 30'000},
                                                                          {"2m", 120'000},
                                                                          {"2min", 120'000},
                                                                          {"1h", 3'600'000},
                                                                          {"1h30m", 5'400'000},
                                                                          {"1.5 s", 1500},
                                                                          {"3", 3000},
                                                                          {".25", 250}}));
  CHECK(parse_duration("--time", text).count() == milliseconds);
}

TEST_CASE("a malformed or absurd duration is refused") {
  const std::string text = GENERATE(as<std::string>(), "", "s", "0", "-1s", "1m30", "1,5s", "nan",
                                    "inf", "1e3", "3 days", "0.1ms", "1000h");
  CAPTURE(text);
  CHECK_THROWS_WITH(parse_duration("--time", text), has_text("--time takes a duration"));
}

TEST_CASE("gates and sizes are read with their units") {
  CHECK(parse_milliseconds("--max-time", "50us") == Approx(0.05));
  CHECK(parse_milliseconds("--max-time", "1.5 s") == 1500);
  CHECK(parse_ratio("--max-slowdown", "1.15x") == 1.15);
  for (const char* size : {"2097152", "2048k", "2M", "2 MiB", "2mb"}) {
    CHECK(parse_bytes("--max-request", size, 1024, 1 << 30) == 2 << 20);
  }
  for (const char* bad : {"", "8", "0ms", "-1", "1,5", "15%", "nan", "inf", "2T", "9999999999G"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(parse_milliseconds("--max-time", bad), InputError);
    CHECK_THROWS_AS(parse_bytes("--max-request", bad, 1024, 1 << 30), InputError);
    if (std::string(bad) != "8") CHECK_THROWS_AS(parse_ratio("--max-slowdown", bad), InputError);
  }
}

TEST_CASE("serve's options reach the server") {
  const ServerOptions serve = parsed({"serve",
                                      "--lease",
                                      "3s",
                                      "--drain",
                                      "1m",
                                      "--worker-wait",
                                      "500ms",
                                      "--max-losses",
                                      "4",
                                      "--max-jobs",
                                      "5",
                                      "--max-kernels",
                                      "6",
                                      "--max-request",
                                      "1M",
                                      "--require-tokens",
                                      "--tls-cert",
                                      "c",
                                      "--tls-key",
                                      "k",
                                      "--tls-client-ca",
                                      "a",
                                      "--http",
                                      "localhost:0"})
                                  .daemon;
  CHECK(serve.listen == "127.0.0.1:7373");
  CHECK(serve.policy.lease_seconds == 3);
  CHECK(serve.drain_seconds == 60);
  CHECK(serve.policy.worker_wait_seconds == 0.5);
  CHECK(serve.policy.max_losses == 4);
  CHECK(serve.policy.max_jobs == 5);
  CHECK(serve.policy.max_kernels == 6);
  CHECK(serve.max_request_bytes == 1 << 20);
  CHECK(serve.require_tokens);
  CHECK(serve.tls.cert_file + serve.tls.key_file + serve.tls.client_ca_file == "cka");
  CHECK(serve.http == "localhost:0");
}

TEST_CASE("credentials come from the environment unless an option gives them") {
  const ScopedVariable token("KERNTUNE_TOKEN", " secret\r\n");
  const ScopedVariable authority("KERNTUNE_TLS_CA", "env.pem");
  const std::vector<std::string> status{"status", "--server", "unix:s"};
  CHECK(credentials_of(parsed(status).store).token == "secret");
  CHECK(credentials_of(parsed(status).store).ca_file == "env.pem");
  const testing::TempDir folder;
  const Credentials given =
      credentials_of(parsed({"status", "--server", "unix:s", "--tls-ca", "flag.pem", "--token-file",
                             folder.write("token", "\xef\xbb\xbfother\r\n")})
                         .store);
  CHECK(given.token == "other");
  CHECK(given.ca_file == "flag.pem");
}

TEST_CASE("sweeps keep their order and drop repeats") {
  CHECK(parse_sweeps({"N=8,1,8", "Pad = 0, -2"}) ==
        std::vector<Sweep>{{"N", {8, 1}}, {"Pad", {0, -2}}});
  for (const char* bad :
       {"N", "=1", "N=", "N=1,", "N=1.5", "N=x", "N=1,M=2", "N=99999999999999999999"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(parse_sweeps({bad}), InputError);
  }
  CHECK_THROWS_WITH(parse_sweeps({"N=1", "N=2"}), has_text("N twice"));
}

TEST_CASE("options may stand anywhere among the files") {
  const Groups options =
      parsed({"tune", "--kernel", "a,b", "x.kern", "--set", "N=1,8", "y.json", "--kernel", "c",
              "--set=M=2", "--time", "2m", "--trials", "010", "--cache", "cold"});
  CHECK(options.kernels.files == std::vector<std::string>{"x.kern", "y.json"});
  CHECK(options.kernels.names == std::vector<std::string>{"a", "b", "c"});
  CHECK(options.kernels.sweeps == std::vector<Sweep>{{"N", {1, 8}}, {"M", {2}}});
  CHECK(options.search.seconds == 120);
  CHECK(options.search.trials == 10);
  CHECK(options.target.cache == CacheMode::cold);
}

TEST_CASE("a bad value is refused by its option's name") {
  const auto [option, value] =
      GENERATE(table<std::string, std::string>({{"--threads", "0"},
                                                {"--threads", "1025"},
                                                {"--trials", "-1"},
                                                {"--trials", "1.5"},
                                                {"--seed", "-1"},
                                                {"--trial-timeout", "0s"},
                                                {"--cache", "hot"},
                                                {"--strategy", "luck"},
                                                {"--server", "localhost"},
                                                {"--server", "localhost:65536"},
                                                {"--schedule", ""},
                                                {"--priority", "101"},
                                                {"--db", ""}}));
  const std::vector<std::string> arguments{"tune", "x.kern", option, value};
  CHECK_THROWS_AS(parse_only(arguments), InputError);
  CHECK_THROWS_WITH(parse_only(arguments), has_text(option));
}

TEST_CASE("an option that suits one kind of device chooses it") {
  CHECK(parsed({"tune", "x.kern"}).target.device.empty());
  CHECK(parsed({"tune", "x.kern", "--threads", "4"}).target.device == "cpu");
  CHECK(parsed({"tune", "x.kern", "--tf32"}).target.device == "cuda");
  CHECK_NOTHROW(parse_only({"emit", "x.kern", "-o", "-", "--tf32"}));
  CHECK_NOTHROW(parse_only({"emit", "x.kern", "-o", "x.cu", "--device", "CUDA:1"}));
  CHECK_THROWS_WITH(parse_only({"emit", "x.kern", "-o", "x.so", "--device", "opencl"}),
                    has_text("is for a cpu device") && has_text("--device opencl"));
  CHECK_THROWS_WITH(parse_only({"emit", "x.kern", "-o", "x.cl", "--tf32"}),
                    has_text("--tf32") && has_text("-o x.cl"));
}

TEST_CASE("flags beat the environment, where the server beats the database") {
  const ScopedVariable server("KERNTUNE_SERVER", "localhost:1");
  const ScopedVariable db("KERNTUNE_DB", "env.db");
  CHECK(parsed({"tune", "x.kern"}).store.server == "localhost:1");
  CHECK(parsed({"tune", "x.kern", "--server", "unix:s"}).store.server == "unix:s");
  CHECK(parsed({"tune", "x.kern", "--db", "flag.db"}).store.server.empty());
  CHECK(parsed({"tune", "x.kern", "--db", "flag.db"}).store.db == "flag.db");
  CHECK(parsed({"serve"}).store.db == "env.db");
  CHECK_THROWS_AS(parsed({"tune", "x.kern", "--db", "a", "--server", "unix:s"}), InputError);

  const ScopedVariable no_db("KERNTUNE_DB", nullptr);
  CHECK_THROWS_WITH(parse_only({"db", "export"}), has_text("not through KERNTUNE_SERVER"));
  CHECK_NOTHROW(parse_only({"serve"}));

  const ScopedVariable db_again("KERNTUNE_DB", "env.db");
  const ScopedVariable no_server("KERNTUNE_SERVER", "");
  CHECK(parsed({"tune", "x.kern"}).store.db == "env.db");
}

TEST_CASE("the default database lies in the user's cache folder") {
  const ScopedVariable home("HOME", "/home/u");
  const ScopedVariable cache("XDG_CACHE_HOME", "/cache");
  CHECK(database_path({}) == "/cache/kerntune/cache.db");
  const ScopedVariable relative("XDG_CACHE_HOME", "cache");
  CHECK(database_path({}) == "/home/u/.cache/kerntune/cache.db");
  const ScopedVariable no_home("HOME", nullptr);
  CHECK_THROWS_WITH(database_path({}), has_text("--db"));
}

}  // namespace
}  // namespace kerntune::cli
