// Who may call what.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "db/token_store.h"
#include "server/farm/farm_policy.h"

namespace kerntune {

// The token is missing, unknown or revoked.
class TokenError : public Error {
 public:
  using Error::Error;
};

// Checks each call against the database, so a new token or a revocation counts at once.
// Thread-safe.
class Gatekeeper {
 public:
  // Admits everyone.
  Gatekeeper() = default;
  Gatekeeper(const std::string& db_path, Access access) : tokens_(std::in_place, db_path, access) {}

  // `authorization` is the header: "Bearer TOKEN". Throws TokenError, PermissionError, or
  // UnavailableError if the tokens cannot be read. No message holds the token.
  Caller admit(std::string_view authorization, TokenRole needed);
  bool has_valid_tokens();

 private:
  std::optional<TokenRecord> find(std::string_view token);

  std::mutex mutex_;
  std::optional<TokenStore> tokens_;
};

}  // namespace kerntune
