#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace kerntune {

struct ServerOptions {
  // "HOST:PORT" (port 0 picks a free one), "unix:PATH" or "unix-abstract:NAME". If empty, the
  // server makes a socket that only this user can reach, and removes it when it stops.
  std::string listen;
  std::string db_path;
  // Serve look-ups only. The database is never written, and a missing one counts as empty.
  bool read_only = false;
  // Allow an address that other machines can reach, although nothing is authenticated.
  bool insecure = false;
  // How long a job waits when no worker offers its target.
  double worker_wait_seconds = 10;
  // Told when workers come and go, and when jobs start and end. Called from any thread.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// The daemon: the Tuner and Dispatch services on one database, served from background threads.
class Server {
 public:
  // Throws InputError for a malformed address, or one beyond loopback without `insecure`. Throws
  // Error for a busy port or a database that cannot be used.
  explicit Server(const ServerOptions& options);
  // Stops running jobs, keeping what they found, and ends open calls.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // What clients and workers connect to, with the port that was bound.
  const std::string& address() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
