#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments/values.h"
#include "client/cli/output/log.h"
#include "proto/credentials.h"
#include "server/cache/export_import.h"
#include "server/cache/prune.h"
#include "server/server.h"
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
  // For `server`. The file's token takes the place of the one in `credentials`.
  Credentials credentials;
  std::string token_file;
  std::chrono::milliseconds reconnect = std::chrono::seconds(30);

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
  bool detach = false;
  int priority = 0;
  bool nearest = false;
  bool json = false;

  std::vector<std::string> priors;
  int64_t in_flight = 1;

  double max_slowdown = 0;
  double max_time_ms = 0;
  std::string junit;

  std::string report;

  std::string output;
  std::string symbol;
  std::string header;
  std::string flags_file;
  bool heuristic = false;
  bool fallback = false;

  // The one argument of a command that takes a job, a manifest, a token's name or a data file.
  std::string operand;
  std::string role;
  ExportOptions exported;
  PruneOptions prune;
  std::string unbanned_device;

  // What `serve` was given, but for its database.
  ServerOptions serve;
  bool insecure = false;
  LogFormat log_format = LogFormat::text;
  std::string worker_name;
};

}  // namespace kerntune::cli
