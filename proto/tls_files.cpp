#include "proto/tls_files.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

// Several times a system's bundle of authorities.
constexpr size_t kMaxFileBytes = 1 << 20;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  ERR_clear_error();
  throw InputError(fmt::format("cannot use {} for TLS: {}", path, cause));
}

std::string read_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuse(path, std::generic_category().message(errno));
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) refuse(path, std::generic_category().message(errno));
  if (text.size() > kMaxFileBytes) refuse(path, "it is too large for a PEM file");
  text.shrink_to_fit();
  return text;
}

Bio reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// OpenSSL would otherwise ask on the terminal.
int no_passphrase(char*, int, int, void*) { return -1; }

Certificate first_certificate(const std::string& text, const std::string& path) {
  Certificate certificate(PEM_read_bio_X509(reader_of(text).get(), nullptr, no_passphrase, nullptr),
                          X509_free);
  if (!certificate) refuse(path, "it holds no PEM certificate");
  return certificate;
}

}  // namespace

std::string read_certificates(const std::string& path) {
  std::string text = read_file(path);
  first_certificate(text, path);
  return text;
}

KeyPair read_key_pair(const std::string& cert_file, const std::string& key_file) {
  if (cert_file.empty() || key_file.empty()) {
    throw InputError("TLS needs a certificate and its key; give both --tls-cert and --tls-key");
  }
  KeyPair pair{read_file(cert_file), read_file(key_file)};
  const Certificate certificate = first_certificate(pair.certificates, cert_file);
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) {
    refuse(cert_file, "the certificate has expired");
  }
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(reader_of(pair.key).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  if (!key) refuse(key_file, "it holds no PEM private key, or one with a passphrase");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    refuse(key_file, "it is not the key of the certificate in " + cert_file);
  }
  return pair;
}

}  // namespace kerntune
