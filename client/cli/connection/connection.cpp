#include "client/cli/connection/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "client/cli/connection/local_target.h"
#include "client/cli/input/files.h"
#include "tuner/base/error.h"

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

}  // namespace

Connection::Connection(const Options& options, Purpose purpose)
    : target_{.threads = options.threads, .cache = options.cache, .tf32 = options.tf32} {
  if (!options.server.empty()) {
    target_.selector = options.device;
    client_ = connect_to_daemon(options);
    return;
  }
  const char* hint = purpose == Purpose::read
                         ? "to read another machine's results, name its daemon with --server"
                         : "to tune on another machine, name its daemon with --server";
  local_device_ = local_devices(options.device, hint).front();
  target_.exact = local_device_->target;
  const Log log = [](const LogRecord& record) {
    if (record.event == "network_database") print_warning(record.message);
  };
  server_.emplace(ServerOptions{
      .db_path = database_path(options), .read_only = purpose == Purpose::read, .log = log});
  client_ = std::make_unique<Client>(server_->address());
}

void Connection::keep_worker_running() {
  if (!server_) return;
  if (!worker_)
    worker_.emplace(AgentOptions{.server = server_->address(), .surveyed = local_device_});
  worker_->check();
}

std::unique_ptr<Client> connect_to_daemon(const Options& options) {
  return std::make_unique<Client>(
      options.server, ClientOptions{credentials_of(options), seconds_in(options.reconnect)});
}

void require_daemon(const Options& options, std::string_view what) {
  if (!options.server.empty()) return;
  throw InputError(
      fmt::format("{} needs a daemon; give its address with --server or KERNTUNE_SERVER", what));
}

Credentials credentials_of(const Options& options) {
  Credentials credentials = options.credentials;
  if (const std::string& path = options.token_file; !path.empty()) {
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

std::string database_path(const Options& options) {
  return options.db.empty() ? (cache_home() / "kerntune" / "cache.db").string() : options.db;
}

std::string existing_database(const Options& options) {
  std::string path = database_path(options);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    throw InputError(fmt::format("there is no database {}; name one with --db", path));
  }
  return path;
}

std::string note_on_missing_database(const Options& options) {
  std::error_code error;
  if (options.db.empty() || std::filesystem::exists(options.db, error)) return "";
  return fmt::format("the database {} does not exist\n", options.db);
}

}  // namespace kerntune::cli
