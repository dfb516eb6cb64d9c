#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proto/credentials.h"
#include "worker/device/backend.h"

namespace kerntune {

struct AgentOptions {
  std::string server;  // A gRPC address: "host:port" or "unix:PATH".
  LocalDevice device;  // From survey_devices().
  // Hears of lost connections and failed batches, on the agent's thread.
  std::function<void(const std::string&)> log;
  std::string name{};  // For people. Empty for the host's name.
  Credentials credentials{};
  // Allow plain text to a server on another machine, although the worker runs whatever it is sent.
  bool insecure = false;
  SourceAccess source{};  // The agent supplies its `fetch`.
};

// A worker: pulls batches of trials from a server, measures them and sends the results back.
class Agent {
 public:
  // Does not connect yet. Throws InputError for credentials that cannot be used or a server that
  // could not be verified.
  explicit Agent(AgentOptions options);
  // Stops promptly, also in the middle of a trial.
  ~Agent();

  // Sets to work on a thread of its own, reconnecting with back-off while the server is away. Call
  // it once.
  void start();
  // After start(): throws whatever has ended the work, such as the server's refusal of this worker.
  void check() const;

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace kerntune
