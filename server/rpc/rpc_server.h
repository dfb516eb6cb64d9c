#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/tls_files.h"
#include "server/rpc/rpc_call.h"

namespace kerntune {

struct RpcSettings {
  std::string address;             // As gRPC spells it.
  std::optional<KeyPair> keys;     // For TLS.
  std::string client_authorities;  // PEM text, for mutual TLS.
  int max_request_bytes = 0;
};

// gRPC on a fixed number of network threads. Every call of every method goes to one function,
// before any of its messages is read. Thread-safe.
class RpcServer {
 public:
  // Runs on a network thread, so it must not wait for long. If it throws, the call ends with the
  // error.
  using OnCall = std::function<void(const CallPtr&)>;

  // Listens, but leaves calls waiting until start(). Throws Error if the address cannot be bound.
  explicit RpcServer(const RpcSettings& settings);
  ~RpcServer();

  void start(OnCall on_call);
  // Gives callers `grace` to hang up, then cuts them off. Returns when every call has ended.
  void stop(std::chrono::milliseconds grace);

  int port() const;
  std::vector<CallPtr> open_calls() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
