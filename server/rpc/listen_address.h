#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "proto/address.h"

namespace kerntune {

// Reads "HOST:PORT". Throws InputError if the text is malformed, or reaches beyond this machine
// without `may_be_public`, and Error if the address is in use.
HostAndPort free_tcp_address(const std::string& text, bool may_be_public);

// An address that was found fit and free to listen on.
class ListenAddress {
 public:
  // Takes ServerOptions::listen. For an empty one, it makes a folder that only this user can enter,
  // which lives as long as this object. Throws as free_tcp_address() does.
  ListenAddress(const std::string& text, bool may_be_public);
  ~ListenAddress();
  ListenAddress(const ListenAddress&) = delete;
  ListenAddress& operator=(const ListenAddress&) = delete;

  // As gRPC spells it.
  const std::string& text() const { return text_; }
  // The same, with a port of 0 replaced by the one that was bound.
  std::string with_port(int port) const;

 private:
  std::string text_;
  std::optional<HostAndPort> tcp_;  // Empty for a Unix socket.
  std::filesystem::path private_folder_;
};

}  // namespace kerntune
