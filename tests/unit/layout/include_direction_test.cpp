#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "tests/catch.h"

namespace {

namespace fs = std::filesystem;

// The folders that each folder of tuner/, server/ and client/cli/ builds on. It may include those,
// and whatever they may. docs/architecture.md draws the same graph.
const std::map<std::string, std::vector<std::string>> kBuildsOn{
    {"tuner/base", {}},
    {"tuner/search", {"tuner/base"}},
    {"tuner/kernel", {"tuner/base"}},
    {"tuner/kernel/syntax", {"tuner/kernel"}},
    {"tuner/kernel/evaluate", {"tuner/kernel"}},
    {"tuner/target", {"tuner/kernel"}},
    {"tuner/pipeline", {"tuner/target"}},
    {"tuner/fusion", {"tuner/pipeline"}},
    {"tuner/schedule", {"tuner/fusion"}},
    {"tuner/space", {"tuner/schedule", "tuner/search", "tuner/space/cpu", "tuner/space/gpu"}},
    {"tuner/space/cpu", {"tuner/space"}},
    {"tuner/space/gpu", {"tuner/space"}},
    {"tuner/lower", {"tuner/schedule"}},
    {"tuner/render", {"tuner/lower", "tuner/kernel/syntax"}},
    {"tuner/python", {"tuner/base"}},
    {"tuner/source", {"tuner/python", "tuner/target", "tuner/kernel/syntax"}},
    {"tuner/tunable", {"tuner/render", "tuner/space", "tuner/source"}},
    {"server/cache", {}},
    {"server/tuning", {"server/cache"}},
    {"server/farm", {"server/tuning"}},
    {"server/rpc", {"server/farm"}},
    {"server/page", {"server/rpc"}},
    {"server", {"server/page"}},
    {"client/cli/arguments", {}},
    {"client/cli/input", {"client/cli/arguments"}},
    {"client/cli/output", {"client/cli/input"}},
    {"client/cli/connection", {"client/cli/output"}},
    {"client/cli/commands", {"client/cli/connection"}},
    {"client/cli", {"client/cli/commands"}}};

bool builds_on(const std::string& folder, const std::string& other) {
  std::set<std::string> reached{folder};
  for (size_t known = 0; std::exchange(known, reached.size()) < reached.size();) {
    for (const std::string& each : std::set(reached)) {
      reached.insert(kBuildsOn.at(each).begin(), kBuildsOn.at(each).end());
    }
  }
  return reached.contains(other);
}

// Whether `file` may include `header`. Both are relative to the repository's root.
bool may_include(const std::string& file, const std::string& header) {
  // For each family of headers, the folders that may include it. Anything else is free to use.
  static const std::map<std::string, std::vector<std::string>> users{
      {"proto/", {"proto/", "server/", "worker/", "client/"}},
      {"kerntune/v1/", {"proto/", "server/", "worker/", "client/"}},
      {"google/protobuf/", {"proto/", "server/", "worker/", "client/"}},
      {"grpc", {"proto/", "server/", "worker/", "client/"}},
      {"db/", {"db/", "server/", "client/"}},
      {"sqlite3", {"db/"}},
      {"cuda", {"worker/"}},
      {"server/", {"server/", "client/"}},
      {"worker/", {"worker/", "client/"}},
      {"client/", {"client/"}},
      {"tests/", {}}};
  const std::string from = fs::path(file).parent_path();
  const std::string to = fs::path(header).parent_path();
  // A CPU's heuristics and a GPU's share only what lies above both.
  if (from.starts_with("tuner/space/") && to.starts_with("tuner/space/")) return from == to;
  for (const char* top : {"tuner/", "server/", "client/cli/"}) {
    if (file.starts_with(top) && header.starts_with(top)) return builds_on(from, to);
  }
  // The server and the store see kernels only as a Tunable.
  if ((file.starts_with("server/") || file.starts_with("db/")) && header.starts_with("tuner/")) {
    static const std::set<std::string> folders{"tuner/base", "tuner/search", "tuner/target",
                                               "tuner/tunable"};
    return (folders.contains(to) && header != "tuner/tunable/formula.h" &&
            header != "tuner/tunable/source.h") ||
           header == "tuner/kernel/limits.h" || header == "tuner/render/program.h";
  }
  // gRPC takes seconds to compile, so it stays out of headers.
  if ((header.starts_with("grpc") || header.ends_with(".grpc.pb.h")) && file.ends_with(".h")) {
    return false;
  }
  // The runner is restarted after every crash, and holds nothing but the kernel.
  const bool in_runner = file.starts_with("worker/runner/");
  for (const auto& [family, folders] : users) {
    if (!header.starts_with(family)) continue;
    if (in_runner) return family == "worker/";
    return std::ranges::any_of(folders,
                               [&](const auto& folder) { return file.starts_with(folder); });
  }
  return header.find("..") == std::string::npos;
}

TEST_CASE("the rule refuses includes that point the wrong way") {
  CHECK(may_include("tuner/lower/a.cpp", "tuner/kernel/kernel.h"));
  CHECK_FALSE(may_include("tuner/kernel/a.cpp", "tuner/lower/expr.h"));
  CHECK_FALSE(may_include("tuner/search/a.cpp", "sqlite3.h"));
  CHECK_FALSE(may_include("tuner/search/a.cpp", "tuner/kernel/kernel.h"));
  CHECK_FALSE(may_include("tuner/kernel/evaluate/a.cpp", "tuner/lower/expr.h"));
  CHECK_FALSE(may_include("tuner/lower/a.cpp", "tuner/kernel/evaluate/value.h"));
  CHECK_FALSE(may_include("tuner/space/cpu/a.cpp", "tuner/space/gpu/plan.h"));
  CHECK_FALSE(may_include("server/cache/a.cpp", "server/farm/daemon.h"));
  CHECK_FALSE(may_include("client/cli/input/a.cpp", "client/cli/output/table.h"));
  CHECK_FALSE(may_include("server/tuning/a.cpp", "tuner/kernel/kernel.h"));
  CHECK_FALSE(may_include("server/cache/a.cpp", "tuner/tunable/formula.h"));
  CHECK_FALSE(may_include("server/a.cpp", "worker/agent.h"));
  CHECK_FALSE(may_include("worker/runner/a.cpp", "grpcpp/grpcpp.h"));
}

TEST_CASE("folders include each other in one direction") {
  const fs::path root = KERNTUNE_SOURCE_DIR;
  int includes = 0;
  for (const char* folder : {"tuner", "proto", "db", "server", "worker", "client"}) {
    for (const auto& entry : fs::recursive_directory_iterator(root / folder)) {
      if (entry.path().extension() != ".h" && entry.path().extension() != ".cpp") continue;
      const std::string file = entry.path().lexically_relative(root);
      std::ifstream text(entry.path());
      for (std::string line; std::getline(text, line);) {
        if (!line.starts_with("#include ")) continue;
        const size_t start = line.find_first_of("<\"") + 1;
        const std::string header = line.substr(start, line.find_first_of(">\"", start) - start);
        INFO(file << " includes " << header);
        CHECK(may_include(file, header));
        ++includes;
      }
    }
  }
  CHECK(includes > 100);
}

}  // namespace
