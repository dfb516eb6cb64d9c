#include "server/rpc/authorization.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace kerntune {
namespace {

constexpr std::string_view kScheme = "Bearer ";

bool allows(TokenRole held, TokenRole needed) {
  if (held == TokenRole::admin) return needed != TokenRole::source;
  return held == needed || (held <= TokenRole::source && needed < held);
}

}  // namespace

Caller Gatekeeper::admit(std::string_view authorization, TokenRole needed) {
  if (!tokens_) return {};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  if (authorization.size() <= kScheme.size() ||
      !std::ranges::equal(authorization.substr(0, kScheme.size()), kScheme, {}, lower, lower)) {
    throw TokenError("this server needs a token; set KERNTUNE_TOKEN or give --token-file");
  }
  const std::optional<TokenRecord> record = find(authorization.substr(kScheme.size()));
  if (!record) throw TokenError("the token is unknown or has been revoked");
  if (!allows(record->role, needed)) {
    throw PermissionError(fmt::format("the token '{}' has the role {}, and this needs the role {}",
                                      record->name, name_of(record->role), name_of(needed)));
  }
  return {.name = record->name,
          .is_admin = record->role == TokenRole::admin,
          .may_send_source = record->role == TokenRole::source};
}

bool Gatekeeper::has_valid_tokens() {
  const std::lock_guard lock(mutex_);
  return tokens_ && std::ranges::any_of(tokens_->list(), [](const TokenRecord& token) {
           return token.revoked == 0;
         });
}

// Only hashes are compared, so the time that it takes says nothing about a token.
std::optional<TokenRecord> Gatekeeper::find(std::string_view token) {
  const std::string hash = token_hash(token);
  const std::lock_guard lock(mutex_);
  try {
    return tokens_->find_valid(hash);
  } catch (const Error& error) {
    throw UnavailableError(std::string("cannot check the token: ") + error.what());
  }
}

}  // namespace kerntune
