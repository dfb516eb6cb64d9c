#pragma once

#include <string>

namespace kerntune {

// How a client or worker and its server know each other. The default is plain text with no token.
struct Credentials {
  // Any of the files implies it.
  bool tls = false;
  // All three are PEM. With no `ca_file`, the system's authorities vouch for the server.
  std::string ca_file{};
  // For a server that asks for a client certificate. Give both or neither.
  std::string cert_file{};
  std::string key_file{};
  // It is never sent in plain text to another machine.
  std::string token{};

  bool uses_tls() const {
    return tls || !ca_file.empty() || !cert_file.empty() || !key_file.empty();
  }
};

}  // namespace kerntune
