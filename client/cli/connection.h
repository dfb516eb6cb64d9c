#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "client/cli/options.h"
#include "client/client.h"
#include "server/server.h"

namespace kerntune::cli {

class EmbeddedWorker;

// A command's way to its results: the daemon that the options name, or else the same server run
// inside this process. Not thread-safe.
class Connection {
 public:
  // Only `tune` starts a worker, and only `tune` creates or changes a database.
  enum class Purpose : uint8_t { read, tune };

  // Without a daemon, the local device and compiler are checked before the database is opened.
  Connection(const Options& options, Purpose purpose);
  ~Connection();

  const Client& client() const { return *client_; }
  // What --device, --threads and --cache ask for.
  const TargetQuery& target() const { return target_; }
  // Throws whatever ended the embedded worker, if anything has.
  void check_worker();

 private:
  TargetQuery target_;
  std::optional<Server> server_;
  std::unique_ptr<EmbeddedWorker> worker_;
  std::optional<Client> client_;
};

// The path that the options give, or else the default one.
std::string database_path(const Options& options);

}  // namespace kerntune::cli
