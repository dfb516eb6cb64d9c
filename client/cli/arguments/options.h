// The groups of options that several commands share, and the functions that declare them for
// Command::with(). An empty or zero field was not given.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments/parser.h"
#include "proto/credentials.h"

namespace kerntune::cli {

inline const std::string kDefaultAddress = "127.0.0.1:7373";

// Which kernels to work on: FILE..., --kernel and --set.
struct KernelOptions {
  std::vector<std::string> files;
  std::vector<std::string> names;
  std::vector<Sweep> sweeps;
};
void kernel_options(Command& command, KernelOptions& kernels);
void optional_kernel_options(Command& command, KernelOptions& kernels);

// Where results are kept. A flag beats either variable, and KERNTUNE_SERVER beats KERNTUNE_DB.
struct StoreOptions {
  // At most one of these two is set. With neither, the default database is used.
  std::string server;
  std::string db;
  // For `server`. The file's token takes the place of the one in `credentials`.
  Credentials credentials;
  std::string token_file;
  double reconnect_seconds = 30;
};
// Either server_options() or db_option().
void store_options(Command& command, StoreOptions& store);
void server_options(Command& command, StoreOptions& store);
void db_option(Command& command, StoreOptions& store);
// For a command that no daemon can do. Whoever has named one does not mean the default database.
void db_file_option(Command& command, StoreOptions& store);
void reconnect_option(Command& command, StoreOptions& store);

// What the kernels are to run on.
struct TargetOptions {
  std::string device;
  int threads = 0;
  std::optional<CacheMode> cache;
  bool tf32 = false;
  bool winograd = false;
  std::string chosen_by;  // The option that set `device`, if --device did not.

  // For an `option` that suits one kind of device. Chooses that kind if there is no device yet, and
  // throws InputError if there is one of another kind.
  void require(DeviceKind kind, const std::string& option);
  // Does so for --tf32, --winograd and --threads, but drops --threads with a warning instead of
  // throwing.
  void settle();
};
void target_options(Command& command, TargetOptions& target);
void device_option(Command& command, std::string& device);

// What a search tries, and for how long.
struct TuningOptions {
  double seconds = 0;
  int64_t trials = 0;
  std::string strategy;
  uint64_t seed = 0;
  // --space gives one of these two.
  std::string space_file;
  std::string named_space;
  std::string schedule;
};
// --time and --trials, then strategy_options().
void search_options(Command& command, TuningOptions& search);
void strategy_options(Command& command, TuningOptions& search);
void space_option(Command& command, TuningOptions& search);
void schedule_option(Command& command, std::string& schedule);

struct JobOptions {
  double trial_timeout_seconds = 0;
  int priority = 0;
};
void job_options(Command& command, JobOptions& job);

enum class LogFormat : uint8_t { text, json };
void log_option(Command& command, LogFormat& format);

}  // namespace kerntune::cli
