#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/farm/farm_policy.h"
#include "server/farm/log.h"
#include "server/rpc/server_tls.h"

namespace kerntune {

struct ServerOptions {
  // "HOST:PORT" (port 0 picks a free one), "unix:PATH" or "unix-abstract:NAME". If empty, the
  // server makes a socket that only this user can reach, and removes it when it stops.
  std::string listen;
  std::string db_path;
  // Serve look-ups only. The database is never written, and a missing one counts as empty.
  bool read_only = false;
  // Allow an address that other machines can reach without both TLS and tokens.
  bool insecure = false;
  FarmPolicy policy{};
  // Called from any thread.
  Log log = [](const LogRecord&) {};
  ServerTls tls{};
  // Whether each call needs one of the database's tokens.
  bool require_tokens = false;
  // "HOST:PORT" for the status page, metrics and probes, under the same TLS and tokens. Or empty.
  std::string http{};
  // How long a server that is stopping waits for the batches that workers hold.
  double drain_seconds = 0;
  // Larger requests are refused. At most kMaxMessageBytes.
  int64_t max_request_bytes = kMaxMessageBytes;
  // Without tokens, whether callers may send their own source. With tokens, their roles decide.
  bool allow_source = false;
  // Of the data files for source, in the folder `db_path`-data.
  int64_t max_data_bytes = int64_t{32} << 30;
};

// The daemon: the Tuner and Dispatch services on one database, served from background threads.
class Server {
 public:
  // Throws InputError for a malformed address, one beyond loopback that is not protected, or a bad
  // certificate or key. Throws Error for a busy port or a database that cannot be used.
  explicit Server(const ServerOptions& options);
  // Drains: reports "not serving", takes no more work, waits up to `drain_seconds` for the batches
  // that are out, and ends open calls. What jobs have found stays stored.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // What clients and workers connect to, with the port that was bound.
  const std::string& address() const;
  // Likewise for `http`. Empty if there is none.
  const std::string& http_address() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
