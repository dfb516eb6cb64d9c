#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "client/cli/arguments/options.h"
#include "client/cli/connection/embedded_worker.h"
#include "client/client.h"
#include "server/server.h"

namespace kerntune::cli {

// A command's way to its results: the daemon that the options name, or else the same server run
// inside this process. Not thread-safe.
class Connection {
 public:
  // A command that only reads neither creates nor changes a database.
  enum class Purpose : uint8_t { read, tune };

  // Without a daemon, the local device and compiler are checked before the database is opened.
  Connection(const Options& options, Purpose purpose);

  const Client& client() const { return *client_; }
  // What --device, --threads, --cache and --tf32 ask for.
  const TargetQuery& target() const { return target_; }
  // Without a daemon, starts this machine's worker on the first call, and throws whatever has ended
  // it on a later one. It is called while a job waits, so a cached answer never pays for a worker.
  void keep_worker_running();

 private:
  TargetQuery target_;
  std::optional<LocalDevice> local_device_;
  std::optional<Server> server_;
  std::optional<EmbeddedWorker> worker_;
  std::unique_ptr<Client> client_;
};

// Connects to the daemon that the options name.
std::unique_ptr<Client> connect_to_daemon(const Options& options);
// Throws InputError, saying that `what` needs one, unless the options name a daemon.
void require_daemon(const Options& options, std::string_view what);
// With the token of --token-file, if that was given.
Credentials credentials_of(const Options& options);

// The path that the options give, or else the default one.
std::string database_path(const Options& options);
// The same, but throws InputError if there is no such file, so that a mistyped path is noticed.
std::string existing_database(const Options& options);
// A line that explains misses by a mistyped --db, or nothing.
std::string note_on_missing_database(const Options& options);

}  // namespace kerntune::cli
