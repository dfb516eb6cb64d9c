// This folder gets a command's work done by a server. That is the daemon which the options name, or
// else the same server and a worker, run inside this process on this machine's devices. A job is
// followed until it ends or is interrupted.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/cli/arguments/options.h"
#include "client/client.h"
#include "server/server.h"
#include "worker/agent.h"

namespace kerntune::cli {

// A command's way to its results. Not thread-safe.
class Connection {
 public:
  // A command that only reads neither creates nor changes a database.
  enum class Purpose : uint8_t { read, tune };

  // Without a daemon, the local device and compiler are checked before the database is opened.
  // If either is lacking, a command that only reads takes a device that the database knows.
  Connection(const StoreOptions& store, const TargetOptions& target,
             Purpose purpose = Purpose::read);

  const Client& client() const { return *client_; }
  // What --device, --threads, --cache, --tf32 and --winograd ask for.
  const TargetQuery& target() const { return target_; }
  // Sends the daemon those of these data files that it lacks. This machine's worker reads them
  // where they are. They are paths by hash.
  void provide(const std::map<std::string, std::string>& data);
  // Without a daemon, starts this machine's worker on the first call, and throws whatever has ended
  // it on a later one. It is called while a job waits, so a cached answer never pays for a worker.
  void keep_worker_running();

 private:
  TargetQuery target_;
  LocalDevice local_device_;
  std::map<std::string, std::string> local_data_;
  std::optional<Server> server_;
  std::optional<Agent> worker_;
  std::unique_ptr<Client> client_;
};

// Connects to the daemon that the options name.
std::unique_ptr<Client> connect_to_daemon(const StoreOptions& store);
// Throws InputError, saying that `what` needs one, unless the options name a daemon.
void require_daemon(const StoreOptions& store, std::string_view what);
// With the token of --token-file, if that was given.
Credentials credentials_of(const StoreOptions& store);

// The path that the options give, or else the default one.
std::string database_path(const StoreOptions& store);
// The same, but throws InputError if there is no such file, so that a mistyped path is noticed.
std::string existing_database(const StoreOptions& store);
// A line that explains misses by a mistyped --db, or nothing.
std::string note_on_missing_database(const StoreOptions& store);

}  // namespace kerntune::cli
