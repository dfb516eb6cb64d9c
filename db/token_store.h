#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/open.h"

namespace kerntune {

// `source` includes `tune`, which includes `read`. `worker` stands apart. `admin` may do anything
// but send source, so that no token gained that right by an upgrade.
enum class TokenRole : uint8_t { read, tune, source, worker, admin };

inline constexpr std::array<std::string_view, 5> kTokenRoleNames{"read", "tune", "source", "worker",
                                                                 "admin"};

constexpr std::string_view name_of(TokenRole role) {
  return kTokenRoleNames[static_cast<size_t>(role)];
}
// Throws InputError for an unknown name.
TokenRole token_role_named(std::string_view name);

// What is known of a token. Its text is not.
struct TokenRecord {
  std::string name;
  TokenRole role = TokenRole::read;
  int64_t created = 0;  // Seconds since 1970.
  int64_t revoked = 0;  // Likewise; 0 while it is valid.
  std::string hash{};
};

// What the database keeps in place of a token.
std::string token_hash(std::string_view token);

// The tokens in a results database, which a daemon may be using at the same time. Every method
// throws DatabaseError on failure. Not thread-safe.
class TokenStore {
 public:
  explicit TokenStore(const std::string& path, Access access = Access::read_write);

  // Returns the new token, which cannot be recovered later. It replaces a revoked one of that name.
  // Throws InputError if the name is malformed, or a valid token has it.
  std::string create(const std::string& name, TokenRole role);
  // Throws InputError if no token has the name. Revoking one again does nothing.
  void revoke(const std::string& name);
  // By name, with the revoked ones.
  std::vector<TokenRecord> list();
  // Empty unless this is the hash of a token that is valid now.
  std::optional<TokenRecord> find_valid(std::string_view hash);

 private:
  Connection connection_;
};

}  // namespace kerntune
