#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "tests/catch.h"

namespace {

namespace fs = std::filesystem;

// Whether `file` may include `header`. Both are relative to the repository's root.
bool may_include(const std::string& file, const std::string& header) {
  static const std::vector<std::string> layers{"tuner/base/",     "tuner/kernel/", "tuner/target/",
                                               "tuner/schedule/", "tuner/lower/",  "tuner/render/",
                                               "tuner/search/"};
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
  const auto layer_of = [](const std::string& path) {
    return std::ranges::find_if(layers, [&](const auto& layer) { return path.starts_with(layer); });
  };
  if (header.starts_with("tuner/")) return layer_of(header) <= layer_of(file);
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
