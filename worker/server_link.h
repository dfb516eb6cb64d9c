#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "proto/channel.h"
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
  // Throws InputError for credentials that cannot be used.
  ServerLink(const std::string& address, const Credentials& credentials);

  // A stop ends the call at once, unanswered. Throws Error where trying again would not help:
  // if the server refuses the worker, or has never answered because the two disagree about TLS.
  PollOutcome poll(const PollRequest& request, std::chrono::milliseconds patience,
                   const std::stop_token& stop);
  // As FetchData. It outwaits a server that is away, and may run beside poll().
  std::string get_data(const std::string& hash, int64_t offset, const std::stop_token& stop) const;

 private:
  std::string explain(const std::string& trouble) const;

  ServerChannel server_;
  bool has_answered_ = false;
};

}  // namespace kerntune
