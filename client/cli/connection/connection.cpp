#include "client/cli/connection/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "client/cli/output/log.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "worker/device/cpu_target.h"
#include "worker/gpu/dynamic_library.h"

namespace kerntune::cli {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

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

// Errors never show the text, which may be a token.
std::string token_in(const std::string& text, const std::string& source) {
  std::istringstream words(text);
  std::string token;
  std::string more;
  const auto is_printable = [](char c) { return c > ' ' && c <= '~'; };
  if (!(words >> token) || words >> more || !std::ranges::all_of(token, is_printable)) {
    throw InputError(fmt::format("{} must hold one token, and nothing else", source));
  }
  return token;
}

// Of those that match, this machine's kind of CPU comes first, and then the most recently seen.
std::optional<Target> stored_device(const std::string& wanted, std::vector<Device> devices) {
  const DeviceSelector selector(wanted);
  std::erase_if(devices,
                [&](const Device& one) { return !selector.matches(one.target, one.index); });
  if (devices.empty()) return std::nullopt;
  const Target host = host_cpu();
  const auto own = std::ranges::find_if(devices, [&](const Device& one) {
    return one.target.model == host.model && one.target.isa == host.isa;
  });
  return (own != devices.end() ? *own : devices.front()).target;
}

}  // namespace

Connection::Connection(const StoreOptions& store, const TargetOptions& target, Purpose purpose)
    : target_{.threads = target.threads,
              .cache = target.cache,
              .tf32 = target.tf32,
              .winograd = target.winograd} {
  if (!store.server.empty()) {
    target_.selector = target.device;
    client_ = connect_to_daemon(store);
    return;
  }
  const char* hint = purpose == Purpose::read
                         ? "to read another machine's results, name its daemon with --server, or a "
                           "copy of its database with --db"
                         : "to tune on another machine, name its daemon with --server";
  std::exception_ptr lack;
  try {
    local_device_ = local_devices(target.device, hint).front();
    target_.exact = local_device_.target;
  } catch (const Error&) {
    if (purpose != Purpose::read) throw;
    lack = std::current_exception();
  }
  const Log log = [](const LogRecord& record) {
    if (record.event == "network_database") print_warning(record.message);
  };
  server_.emplace(ServerOptions{.db_path = database_path(store),
                                .read_only = purpose == Purpose::read,
                                .log = log,
                                .allow_source = true});
  client_ = std::make_unique<Client>(server_->address());
  if (!lack) return;
  const std::optional<Target> stored = stored_device(target.device, client_->list_devices());
  if (!stored) std::rethrow_exception(lack);
  target_.exact = stored;
}

void Connection::provide(const std::map<std::string, std::string>& data) {
  local_data_ = data;
  if (server_) return;
  for (const auto& [hash, path] : data) client_->put_data(hash, path);
  for (const auto& [hash, path] : data) {
    if (!client_->put_data(hash, path)) continue;
    throw Error(
        "the daemon has no room for all of this job's data files; its --max-data sets that");
  }
}

void Connection::keep_worker_running() {
  if (!server_) return;
  if (!worker_) {
    const bool is_free = variable_or("KERNTUNE_UNCONFINED", "0") != "0";
    const Confinement confinement{is_free ? Confinement::Rule::none
                                          : Confinement::Rule::where_available};
    const SourceAccess source{confinement, std::make_shared<DataFiles>(local_data_)};
    worker_
        .emplace(
            AgentOptions{.server = server_->address(), .device = local_device_, .source = source})
        .start();
  }
  worker_->check();
}

std::unique_ptr<Client> connect_to_daemon(const StoreOptions& store) {
  return std::make_unique<Client>(store.server,
                                  ClientOptions{credentials_of(store), store.reconnect_seconds});
}

void require_daemon(const StoreOptions& store, std::string_view what) {
  if (!store.server.empty()) return;
  throw InputError(
      fmt::format("{} needs a daemon; give its address with --server or KERNTUNE_SERVER", what));
}

Credentials credentials_of(const StoreOptions& store) {
  Credentials credentials = store.credentials;
  if (const std::string& path = store.token_file; !path.empty()) {
    if (std::error_code error; path.starts_with("kt_") && !std::filesystem::exists(path, error)) {
      throw InputError("--token-file takes a file's name; put the token itself in KERNTUNE_TOKEN");
    }
    std::string text = read_input(path);
    if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
    credentials.token = token_in(text, path);
  } else if (!credentials.token.empty()) {
    if (std::error_code error; std::filesystem::is_regular_file(credentials.token, error)) {
      throw InputError("KERNTUNE_TOKEN takes the token itself; give a file with --token-file");
    }
    credentials.token = token_in(credentials.token, "KERNTUNE_TOKEN");
  }
  return credentials;
}

std::string database_path(const StoreOptions& store) {
  return store.db.empty() ? (cache_home() / "kerntune" / "cache.db").string() : store.db;
}

std::string existing_database(const StoreOptions& store) {
  std::string path = database_path(store);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    throw InputError(fmt::format("there is no database {}; name one with --db", path));
  }
  return path;
}

std::string note_on_missing_database(const StoreOptions& store) {
  std::error_code error;
  if (store.db.empty() || std::filesystem::exists(store.db, error)) return "";
  return fmt::format("the database {} does not exist\n", store.db);
}

}  // namespace kerntune::cli
