#pragma once

#include <string>

namespace kerntune {

// PEM files. With none, the server speaks plain text.
struct ServerTls {
  std::string cert_file{};
  std::string key_file{};
  // If set, every client and worker needs a certificate from this authority.
  std::string client_ca_file{};

  bool enabled() const {
    return !cert_file.empty() || !key_file.empty() || !client_ca_file.empty();
  }
};

}  // namespace kerntune
