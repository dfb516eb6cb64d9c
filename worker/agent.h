#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "proto/credentials.h"
#include "worker/device/backend.h"

namespace kerntune {

struct AgentOptions {
  std::string server;  // A gRPC address: "host:port" or "unix:PATH".
  std::string device;  // As for find_device(): "cuda:0", or empty for the best on offer.
  // Hears of lost connections and failed batches, on the thread of run().
  std::function<void(const std::string&)> log;
  // A device from survey_devices(). It takes the place of `device`, and saves a second survey.
  std::optional<LocalDevice> surveyed{};
  std::string name{};  // For people. Empty for the host's name.
  Credentials credentials{};
  // Allow plain text to a server on another machine, although the worker runs whatever it is sent.
  bool insecure = false;
};

// A worker: pulls batches of trials from a server, measures them and sends the results back.
class Agent {
 public:
  // Opens the device but does not connect yet. Throws as find_device() does, and InputError for
  // credentials that cannot be used or a server that could not be verified.
  explicit Agent(AgentOptions options);
  ~Agent();

  // What the agent offers to the server.
  const Target& target() const;

  // Works until stop(), reconnecting with back-off while the server is away. Throws Error if the
  // server refuses this worker. Call it once.
  void run();
  // Makes run() return promptly, also in the middle of a trial or if run() has yet to start.
  // Thread-safe, but not for use in a signal handler.
  void stop();

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace kerntune
