#include "client/cli/connection.h"

#include <cstdlib>
#include <filesystem>

#include "client/cli/embedded_worker.h"
#include "client/cli/local_target.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

std::filesystem::path cache_home() {
  // The XDG specification has a relative path ignored.
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache == '/') {
    return cache;
  }
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
    return std::filesystem::path(home) / ".cache";
  }
  throw Error("there is no place for the database, as HOME is not set; give one with --db");
}

}  // namespace

Connection::Connection(const Options& options, Purpose purpose)
    : target_{.threads = options.threads, .cache = options.cache} {
  if (!options.server.empty()) {
    target_.selector = options.device;
    client_.emplace(options.server);
    return;
  }
  const bool tuning = purpose == Purpose::tune;
  target_.exact = local_device(options.device);
  server_.emplace(ServerOptions{.db_path = database_path(options), .read_only = !tuning});
  if (tuning)
    worker_ = std::make_unique<EmbeddedWorker>(AgentOptions{.server = server_->address()});
  client_.emplace(server_->address());
}

Connection::~Connection() = default;

void Connection::check_worker() {
  if (worker_) worker_->check();
}

std::string database_path(const Options& options) {
  return options.db.empty() ? (cache_home() / "kerntune" / "cache.db").string() : options.db;
}

}  // namespace kerntune::cli
