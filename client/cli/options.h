#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/values.h"
#include "tuner/target/target.h"

namespace kerntune::cli {

// The command line and the environment, checked. An empty or zero field was not given, and a
// command reads only those that it offers.
struct Options {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  std::vector<std::string> files;
  std::vector<std::string> kernels;
  std::vector<Sweep> sweeps;

  // At most one of these two is set. With neither, the default database is used.
  std::string server;
  std::string db;

  std::string device;
  int threads = 0;
  std::optional<CacheMode> cache;
  bool tf32 = false;

  std::chrono::milliseconds time{0};
  std::chrono::milliseconds trial_timeout{0};
  int64_t trials = 0;
  std::string strategy;
  uint64_t seed = 0;
  // --space gives one of these two.
  std::string space_file;
  std::string named_space;
  std::string schedule;
  bool retune = false;
  bool json = false;

  std::string output;
  std::string symbol;
  bool heuristic = false;

  std::string listen;
  bool insecure = false;
};

}  // namespace kerntune::cli
