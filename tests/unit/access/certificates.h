#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>

#include "tests/support/temp_dir.h"

namespace kerntune::testing {

// A fresh key and its certificate, written as NAME.key and NAME.pem.
class Identity {
 public:
  // With no issuer, it is an authority. `host` is such as "IP:127.0.0.1".
  Identity(const TempDir& folder, const std::string& name, const Identity* issuer = nullptr,
           const std::string& host = "IP:127.0.0.1", long valid_seconds = 3600)
      : cert_file(folder.file(name + ".pem")), key_file(folder.file(name + ".key")) {
    X509* certificate = certificate_.get();
    const Identity& signer = issuer != nullptr ? *issuer : *this;
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), valid_seconds);
    X509_set_pubkey(certificate, key_.get());
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate_.get()));
    extend(NID_basic_constraints, issuer != nullptr ? "CA:FALSE" : "critical,CA:TRUE");
    if (issuer != nullptr) extend(NID_subject_alt_name, host);
    X509_sign(certificate, signer.key_.get(), EVP_sha256());
    PEM_write_bio_X509(writer_of(cert_file).get(), certificate);
    PEM_write_bio_PrivateKey(writer_of(key_file).get(), key_.get(), nullptr, nullptr, 0, nullptr,
                             nullptr);
  }

  const std::string cert_file;
  const std::string key_file;

 private:
  static std::unique_ptr<BIO, decltype(&BIO_free)> writer_of(const std::string& path) {
    return {BIO_new_file(path.c_str(), "w"), BIO_free};
  }

  void extend(int field, const std::string& value) {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, field, value.c_str());
    X509_add_ext(certificate_.get(), extension, -1);
    X509_EXTENSION_free(extension);
  }

  std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key_{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::unique_ptr<X509, decltype(&X509_free)> certificate_{X509_new(), X509_free};
};

}  // namespace kerntune::testing
