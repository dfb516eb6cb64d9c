#include "client/cli/connection.h"

#include <cstdlib>
#include <filesystem>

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
    : target_{.threads = options.threads, .cache = options.cache, .tf32 = options.tf32} {
  if (!options.server.empty()) {
    target_.selector = options.device;
    client_.emplace(options.server);
    return;
  }
  const char* hint = purpose == Purpose::read
                         ? "to read another machine's results, name its daemon with --server"
                         : "to tune on another machine, name its daemon with --server";
  local_device_ = local_devices(options.device, hint).front();
  target_.exact = local_device_->target;
  server_.emplace(
      ServerOptions{.db_path = database_path(options), .read_only = purpose == Purpose::read});
  client_.emplace(server_->address());
}

void Connection::keep_worker_running() {
  if (!server_) return;
  if (!worker_)
    worker_.emplace(AgentOptions{.server = server_->address(), .surveyed = local_device_});
  worker_->check();
}

std::string database_path(const Options& options) {
  return options.db.empty() ? (cache_home() / "kerntune" / "cache.db").string() : options.db;
}

}  // namespace kerntune::cli
