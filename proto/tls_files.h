// Certificates and keys in PEM files. gRPC does not say what is wrong with one, so they are checked
// here. Each function throws InputError, naming the file and the cause.
#pragma once

#include <string>

namespace kerntune {

struct KeyPair {
  std::string certificates;  // The holder's own comes first.
  std::string key;
};

// The text of a file of one or more certificates.
std::string read_certificates(const std::string& path);
// The key must be the certificate's and have no passphrase, and the certificate must not have
// expired.
KeyPair read_key_pair(const std::string& cert_file, const std::string& key_file);

}  // namespace kerntune
