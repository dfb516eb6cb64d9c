#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

#include "proto/worker_types.h"

namespace kerntune {

struct PollOutcome {
  bool answered = false;
  std::string trouble;  // Why not.
  PollResponse response;
  std::optional<WorkerFailure> unreadable;  // A batch that this release cannot make sense of.
};

// A worker's connection to the Dispatch service. It connects, and reconnects, on demand.
class ServerLink {
 public:
  explicit ServerLink(const std::string& address);
  ~ServerLink();

  // A stop ends the call at once, unanswered. Throws Error if the server refuses the worker, since
  // trying again would not help.
  PollOutcome poll(const PollRequest& request, std::chrono::milliseconds patience,
                   const std::stop_token& stop);

 private:
  struct Channel;
  std::string address_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace kerntune
