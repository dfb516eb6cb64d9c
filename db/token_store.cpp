#include "db/token_store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "tuner/base/hash.h"

namespace kerntune {
namespace {

// It lets people and secret scanners recognise a token.
constexpr std::string_view kTokenPrefix = "kt_";
constexpr size_t kMaxNameBytes = 64;

// With 256 random bits, a plain hash is as hard to reverse as a salted, slow one.
std::string random_token() {
  std::array<unsigned char, 32> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    throw Error("cannot get random bytes for a token: " + std::generic_category().message(errno));
  }
  return fmt::format("{}{:02x}", kTokenPrefix, fmt::join(bytes, ""));
}

// A bad name is not repeated in the message, since it may be a token given by mistake.
void check_name(const std::string& name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-";
  if (name.empty() || name.size() > kMaxNameBytes ||
      name.find_first_not_of(kAllowed) != std::string::npos) {
    throw InputError(
        fmt::format("a token's name must have 1 to {} letters, digits, dots, hyphens, '_' or '@'",
                    kMaxNameBytes));
  }
}

TokenRecord read_record(Query& row) {
  return {.name = row.text(),
          .role = token_role_named(row.text()),
          .created = row.integer(),
          .revoked = row.integer(),
          .hash = row.text()};
}

int64_t now() { return std::max<int64_t>(1, std::time(nullptr)); }

}  // namespace

TokenRole token_role_named(std::string_view name) {
  const auto* found = std::ranges::find(kTokenRoleNames, name);
  if (found == kTokenRoleNames.end()) {
    throw InputError(
        fmt::format("unknown role '{}'; the roles are {}", name, fmt::join(kTokenRoleNames, ", ")));
  }
  return static_cast<TokenRole>(found - kTokenRoleNames.begin());
}

std::string token_hash(std::string_view token) { return sha256_hex(token); }

TokenStore::TokenStore(const std::string& path, Access access)
    : connection_(open_database(path, access)) {}

std::string TokenStore::create(const std::string& name, TokenRole role) {
  check_name(name);
  std::string token = random_token();
  Transaction transaction(connection_);
  if (connection_.query("SELECT 1 FROM tokens WHERE name = ? AND revoked = 0", name).next()) {
    throw InputError(
        fmt::format("a token named '{}' exists; revoke it or pick another name", name));
  }
  connection_.execute(
      "INSERT OR REPLACE INTO tokens (name, role, hash, created, revoked) VALUES (?, ?, ?, ?, 0)",
      name, name_of(role), token_hash(token), now());
  transaction.commit();
  return token;
}

void TokenStore::revoke(const std::string& name) {
  check_name(name);
  // A revocation must outlive a power cut.
  connection_.execute_script("PRAGMA synchronous = FULL");
  Transaction transaction(connection_);
  if (!connection_.query("SELECT 1 FROM tokens WHERE name = ?", name).next()) {
    throw InputError(fmt::format("no token is named '{}'; see `kerntune token list`", name));
  }
  connection_.execute("UPDATE tokens SET revoked = ? WHERE name = ? AND revoked = 0", now(), name);
  transaction.commit();
}

std::vector<TokenRecord> TokenStore::list() {
  return connection_.query("SELECT name, role, created, revoked, hash FROM tokens ORDER BY name")
      .all(read_record);
}

std::optional<TokenRecord> TokenStore::find_valid(std::string_view hash) {
  const char* sql =
      "SELECT name, role, created, revoked, hash FROM tokens WHERE hash = ? AND revoked = 0";
  return connection_.query(sql, hash).one(read_record);
}

}  // namespace kerntune
