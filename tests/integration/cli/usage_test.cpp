#include <unistd.h>

#include "tests/catch.h"
#include "tests/integration/cli/sandbox.h"
#include "tuner/base/version.h"
#include "tuner/kernel/limits.h"

namespace kerntune::testing {
namespace {

namespace fs = std::filesystem;

std::string kernel_with(const std::string& statement) {
  return "kernel k {\n  in X: f32[4]\n  out Y: f32[4]\n  " + statement + "\n}\n";
}

void check_fails(const Sandbox& sandbox, const Arguments& arguments, int status,
                 const std::string& cause) {
  CAPTURE(arguments);
  const Finished finished = sandbox.run(arguments);
  CHECK(finished.status == status);
  CHECK_THAT(finished.err, has_text(cause));
  CHECK(finished.out.empty());
}

TEST_CASE("every command has help with an example") {
  const Sandbox sandbox;
  const std::string overview = sandbox.output({"--help"});
  CHECK_THAT(overview, has_text("Examples:"));
  for (const char* name : {"tune", "warm", "verify", "lookup", "emit", "explain", "serve", "worker",
                           "devices", "status", "watch", "cancel", "token", "db", "replay"}) {
    const std::string command = name;
    CHECK_THAT(overview, has_text("\n  " + command));
    CHECK(sandbox.output({"help", command}) == sandbox.output({command, "--help"}));
    CHECK_THAT(sandbox.output({command, "--help"}), has_text("Examples:\n  kerntune " + command));
  }
  for (const Arguments& command : std::vector<Arguments>{{"token", "create"},
                                                         {"token", "list"},
                                                         {"token", "revoke"},
                                                         {"db", "export"},
                                                         {"db", "import"},
                                                         {"db", "backup"},
                                                         {"db", "prune"}}) {
    const std::string name = "kerntune " + command[0] + " " + command[1];
    CHECK_THAT(sandbox.output(command + Arguments{"--help"}),
               has_text("Usage: " + name) && has_text("Examples:\n  " + name));
  }
  CHECK(sandbox.output({"--version"}) == "kerntune " + std::string(version()) + "\n");
  CHECK_THAT(sandbox.output({"devices"}), has_text("\ncpu:0 "));
}

TEST_CASE("bad usage and bad input exit with 2 and the cause") {
  const Sandbox sandbox;
  sandbox.write("empty.kern", "");
  sandbox.write("kernel.c", kGemm);
  sandbox.write("broken.json", "{\n  \"upcast.i\": [2 4]\n}");
  sandbox.write("unknown.json", R"({"upcast.nowhere": [2]})");
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{}, "give a command"},
      {{"tuen", "gemm.kern"}, "'tuen' is not a command"},
      {{"tune"}, "FILE"},
      {{"tune", "gemm.kern", "--fast"}, "--fast"},
      {{"tune", "gemm.kern", "--time", "soon"}, "--time"},
      {{"tune", "gemm.kern", "--db", "a.db", "--server", "unix:s"}, "--server"},
      {{"tune", "gone.kern"}, "gone.kern"},
      {{"tune", "."}, "folder"},
      {{"tune", "empty.kern"}, "empty.kern:1:1"},
      {{"tune", "gemm.kern", "--kernel", "conv"}, "the kernels are: gemm"},
      {{"tune", "gemm.kern", "--set", "Q=1"}, "K, M, N"},
      {{"tune", "gemm.kern", "--set", "M=0"}, "gemm.kern:3:"},
      {{"tune", "gemm.kern", "--space", "broken.json"}, "broken.json:2:18"},
      {{"tune", "gemm.kern", "--space", "unknown.json"}, "upcast.nowhere"},
      {{"tune", "gemm.kern", "--schedule", "fastest"}, "schedule"},
      {{"tune", "gemm.kern", "--device", "tpu"}, "tpu"},
      {{"tune", "gemm.kern", "--device", "cpu:7"}, "does not match"},
      {{"tune", "gemm.kern", "--device", "cuda:0"}, "no driver"},
      {{"tune", "gemm.kern", "--device", "cpu", "--tf32"}, "--tf32 is for a cuda device"},
      {{"tune", "model.onnx"}, "OnnxRunner"},
      {{"tune", "gemm.kern", "--winograd=4"}, "winograd"},
      {{"tune", "gemm.kern", "--space", "./kopt"}, "cannot read ./kopt"},
      {{"lookup", "gemm.kern", "--device", "opencl"}, "--server"},
      {{"emit", "gemm.kern", "--heuristic", "--device", "cuda:H100", "-o", "-"}, "cuda:sm_90"},
      {{"emit", "gemm.kern", "--device", "opencl", "-o", "gemm.cu"}, "--device opencl"},
      {{"emit", "gemm.kern", "-o", "gemm.txt"}, ".c, .so, .cu or .cl"},
      {{"emit", "gemm.kern", "-o", "gone/gemm.c"}, "no folder"},
      {{"emit", "gemm.kern", "-o", "-", "--symbol", "a b"}, "--symbol"},
      {{"emit", "kernel.c", "--heuristic", "-o", "./kernel.c"}, "overwrite"},
      {{"worker"}, "--server"},
      {{"status"}, "--server"},
      {{"watch", "1"}, "--server"},
      {{"cancel"}, "JOB"},
      {{"tune", "gemm.kern", "--detach"}, "--detach needs a daemon"},
      {{"tune", "gemm.kern", "--tls"}, "--server"},
      {{"status", "--server", "unix:none", "--token-file", "gemm.kern"}, "one token"},
      {{"verify", "gemm.kern", "--max-time", "8"}, "unit"},
      {{"verify", "gemm.kern", "--junit", "gemm.kern"}, "overwrite"},
      {{"warm", "unknown.json"}, "unknown.json:1:17"},
      {{"db"}, "kerntune db --help"},
      {{"db", "export", "--db", "gone.db"}, "no database gone.db"},
      {{"db", "import", "gone.jsonl"}, "gone.jsonl"},
      {{"token", "create", "ci", "--role", "king"}, "king"},
      {{"serve", "--listen", "7373"}, "7373"},
  };
  for (const auto& [arguments, cause] : cases) check_fails(sandbox, arguments, 2, cause);
  CHECK(read_text(sandbox.file("kernel.c")) == kGemm);
}

TEST_CASE("explain applies a space's knob to the kernels that have it") {
  const Sandbox sandbox;
  sandbox.write("copy.kern", kernel_with("Y[i] = X[i]"));
  sandbox.write("space.json", R"({"unroll.k": [5, 10]})");
  CHECK_THAT(sandbox.output({"explain", "copy.kern", "gemm.kern", "--space", "space.json"}),
             has_text("  5 10\n"));
  check_fails(sandbox, {"explain", "copy.kern", "--space", "space.json"}, 2, "unroll.k");
}

TEST_CASE("an error in a kernel is shown in its line") {
  const std::string statement = GENERATE(as<std::string>(), "Y[i] = X[i] + * 2", "Y[i] = X[0.5]",
                                         "Y[i] = X[i, i]", "Y[i] = X[i + 1]");
  const Sandbox sandbox;
  sandbox.write("bad.kern", kernel_with(statement));
  const Finished finished = sandbox.run({"tune", "bad.kern"});
  CHECK(finished.status == 2);
  CHECK(finished.err.starts_with("bad.kern:4:"));
  CHECK_THAT(finished.err, has_text(statement + "\n") && has_text("^"));
  CHECK_FALSE(fs::exists(sandbox.file("cache.db")));
}

TEST_CASE("input past a limit is refused") {
  const Sandbox sandbox;
  fs::resize_file(sandbox.write("long.kern", kGemm), kMaxFileBytes + 1);
  check_fails(sandbox, {"tune", "long.kern"}, 2, "limit");
  sandbox.write("deep.kern", kernel_with("Y[i] = " + std::string(100'000, '(')));
  check_fails(sandbox, {"tune", "deep.kern"}, 2, "deep.kern:4:");
  check_fails(sandbox, {"tune", "gemm.kern", "--set", "M=1000000000000"}, 2, "limit");
}

TEST_CASE("a kernel file reads the same however it was saved") {
  const Sandbox sandbox;
  std::string messy = "\xef\xbb\xbf# Größe × 2\r\n";
  for (const char c : std::string(kGemm)) {
    messy += c == '\n' ? "\r\n" : (c == ' ' ? "\t" : std::string(1, c));
  }
  sandbox.write("messy.kern", messy.substr(0, messy.size() - 2));
  CHECK(sandbox.output({"explain", "messy.kern"}) == sandbox.output({"explain", "gemm.kern"}));
}

TEST_CASE("a missing compiler is named, and no database is made") {
  Sandbox sandbox;
  sandbox.environment["KERNTUNE_CC"] = "no-such-compiler";
  check_fails(sandbox, {"tune", "gemm.kern"}, 1, "no-such-compiler");
  check_fails(sandbox, {"worker", "--server", "unix:socket"}, 1, "no-such-compiler");
  CHECK_FALSE(fs::exists(sandbox.file("cache.db")));
}

TEST_CASE("a database that cannot be used is named and left untouched") {
  const Sandbox sandbox;
  sandbox.output({"tune", "gemm.kern", "--trials", "1"});
  const std::string ours = read_text(sandbox.file("cache.db"));
  const auto check_refused = [&](const std::string& bytes, const std::string& cause) {
    const std::string path = sandbox.write("other.db", bytes);
    check_fails(sandbox, {"tune", "gemm.kern", "--db", path}, 1, cause);
    check_fails(sandbox, {"lookup", "gemm.kern", "--db", path}, 1, path);
    check_fails(sandbox, {"serve", "--listen", "127.0.0.1:0", "--db", path}, 1, cause);
    CHECK((read_text(path) == bytes));
  };
  // SQLite's header holds the schema's version at byte 60, and the application's id at byte 68.
  check_refused(std::string(ours).replace(60, 1, "\x01"), "newer");
  check_refused(std::string(ours).replace(68, 4, "else"), "not a kerntune database");
  check_refused("a shopping list\n", "not a kerntune database");

  check_fails(sandbox, {"tune", "gemm.kern", "--db", "gemm.kern/cache.db"}, 1, "gemm.kern");
  if (geteuid() != 0) {  // Root may write anything.
    fs::permissions(sandbox.file("cache.db"), fs::perms::owner_read);
    check_fails(sandbox, {"tune", "gemm.kern", "--retune"}, 1, "cache.db");
    CHECK(sandbox.run({"lookup", "gemm.kern"}).status == 0);
    CHECK((read_text(sandbox.file("cache.db")) == ours));
  }
}

}  // namespace
}  // namespace kerntune::testing
