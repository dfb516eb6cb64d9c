#pragma once

#include <memory>
#include <string>

#include "proto/credentials.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace kerntune {

// Throws InputError if the token is malformed, or would leave this machine in plain text.
void check_token(const std::string& address, const Credentials& credentials);

// Keeps gRPC from printing each failed handshake, unless GRPC_VERBOSITY asks for its log.
void quiet_handshake_errors();

// A client's or worker's way to a server. It connects, and reconnects, on demand. Thread-safe.
class ServerChannel {
 public:
  // With `use_proxy`, a web proxy in the environment is used for a server on another machine.
  // Throws InputError for credentials that cannot be used.
  ServerChannel(std::string address, Credentials credentials, bool use_proxy);

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Adds the token to a call.
  void sign(grpc::ClientContext& context) const;
  // How the two ends disagree about TLS. Empty if that is not why a connection fails.
  std::string tls_fault() const;

 private:
  std::string address_;
  Credentials credentials_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace kerntune
