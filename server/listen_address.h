#pragma once

#include <filesystem>
#include <string>

namespace kerntune {

// An address that was found fit and free to listen on.
class ListenAddress {
 public:
  // Takes ServerOptions::listen. For an empty one, it makes a folder that only this user can enter,
  // which lives as long as this object. Throws InputError if the text is malformed, or reaches
  // beyond this machine without `insecure`, and Error if the address is in use.
  ListenAddress(const std::string& text, bool insecure);
  ~ListenAddress();
  ListenAddress(const ListenAddress&) = delete;
  ListenAddress& operator=(const ListenAddress&) = delete;

  // As gRPC spells it.
  const std::string& text() const { return text_; }
  // The same, with a port of 0 replaced by the one that was bound.
  std::string with_port(int port) const;

 private:
  std::string text_;
  std::string host_;  // Empty for a Unix socket.
  std::filesystem::path private_folder_;
};

}  // namespace kerntune
