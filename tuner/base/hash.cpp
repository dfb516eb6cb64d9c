#include "tuner/base/hash.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <cstring>
#include <fstream>
#include <memory>

#include "tuner/base/error.h"

namespace kerntune {

std::string sha256_hex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string sha256_of_file(const std::string& path) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), EVP_sha256());
  std::ifstream file(path, std::ios::binary);
  for (std::string block(1 << 20, 0); file;) {
    file.read(block.data(), std::ssize(block));
    EVP_DigestUpdate(context.get(), block.data(), file.gcount());
  }
  if (!file.eof()) throw Error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool is_sha256(std::string_view text) {
  // Without branches, which random digits would mispredict.
  unsigned digits = 0;
  for (const unsigned char c : text) {
    digits += static_cast<unsigned>(c - unsigned{'0'} < 10) +
              static_cast<unsigned>(c - unsigned{'a'} < 6);
  }
  return text.size() == size_t{2} * SHA256_DIGEST_LENGTH && digits == text.size();
}

}  // namespace kerntune
