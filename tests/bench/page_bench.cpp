// The status page's list of results in a large database, against /healthz on the same server.
//   page_bench DATABASE [RESULTS=1000000]
// It fills DATABASE if that is missing, as lookup_bench does.
#include <fmt/format.h>
#include <httplib.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "server/server.h"
#include "tests/bench/large_cache.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

constexpr int kRounds = 21;

struct Case {
  std::string name;
  std::string path;
  std::vector<double> times_ms{};
  size_t rows = 0;

  void fetch(httplib::Client& client) {
    const auto start = std::chrono::steady_clock::now();
    const httplib::Result answer = client.Get(path);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (!answer || answer->status != 200) throw Error("no page at " + path);
    times_ms.push_back(time.count());
    rows = 0;
    for (size_t at = 0; (at = answer->body.find("href=\"kernel?", at + 1)) != std::string::npos;)
      ++rows;
  }
};

std::vector<Case> cases_for(const std::string& path) {
  Store store(path, Access::read_only);
  Query oldest = store.connection().query(
      "SELECT created + 100, kernel_id, kernel_key FROM winners ORDER BY created LIMIT 1");
  oldest.next();
  const int64_t created = oldest.integer();
  const int64_t id = oldest.integer();
  const std::string target = target_key(store.targets().at(0).target);
  fmt::print("{} results\n", store.connection().integer("SELECT count(*) FROM winners"));
  return {{"/healthz", "/healthz"},
          {"the first page", "/results"},
          {"a page near the end", fmt::format("/results?before={}.0.0", created)},
          {"a common name", "/results?q=gemm"},
          {"a key", "/results?q=" + oldest.text().substr(0, 12)},
          {"a device with no results", "/results?target=0"},
          {"a name with no results", "/results?q=softmax"},
          {"two common words, then a rare one", "/results?q=gemm%20512%20softmax"},
          {"the oldest, by name and size", fmt::format("/results?q=gemm%20{}", id)},
          {"the same, and by device", fmt::format("/results?q=gemm%20{}&target={}", id, target)}};
}

void run(const std::string& path) {
  const Server server({.db_path = path, .http = "127.0.0.1:0"});
  httplib::Client client("http://" + server.http_address());
  std::vector<Case> cases = cases_for(path);
  for (int round = 0; round < kRounds; ++round) {
    for (Case& one : cases) one.fetch(client);
  }
  fmt::print("{:<36}{:>6}{:>11}{:>12}\n", "", "rows", "median ms", "slowest ms");
  for (Case& one : cases) {
    std::ranges::sort(one.times_ms);
    fmt::print("{:<36}{:>6}{:>11.1f}{:>12.1f}\n", one.name, one.rows, one.times_ms[kRounds / 2],
               one.times_ms.back());
  }
}

}  // namespace
}  // namespace kerntune

int main(int argc, char** argv) try {
  if (argc < 2) throw kerntune::Error("usage: page_bench DATABASE [RESULTS]");
  if (!std::filesystem::exists(argv[1])) {
    kerntune::fill(argv[1],
                   std::max(argc > 2 ? std::stoi(argv[2]) : 1'000'000, kerntune::kRealKernels + 1));
  }
  kerntune::run(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
