#include <fmt/chrono.h>
#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "db/token_store.h"

namespace kerntune::cli {
namespace {

std::string utc_time(int64_t seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(seconds));
}

}  // namespace

int run_token_create(const Options& options) {
  const TokenRole role = token_role_named(options.role);
  const std::string path = database_path(options);
  std::error_code ignored;
  const bool is_new = !std::filesystem::exists(path, ignored);
  std::cout << TokenStore(path).create(options.operand, role) + '\n' << std::flush;
  std::cerr << fmt::format(
      "made the {} token '{}' in {}{}; it cannot be shown again, and only a daemon with that "
      "database takes it\n",
      name_of(role), options.operand, is_new ? "the new database " : "", path);
  return kExitDone;
}

int run_token_list(const Options& options) {
  const std::vector<TokenRecord> tokens =
      TokenStore(existing_database(options), Access::read_only).list();
  Table table({{"name"}, {"role"}, {"created"}, {"revoked"}});
  std::string lines;
  for (const TokenRecord& token : tokens) {
    const bool revoked = token.revoked != 0;
    table.add({token.name, std::string(name_of(token.role)), utc_time(token.created),
               revoked ? utc_time(token.revoked) : "-"});
    lines += json_line({{"name", token.name},
                        {"role", name_of(token.role)},
                        {"created", utc_time(token.created)},
                        {"revoked", revoked ? Json(utc_time(token.revoked)) : Json()}});
  }
  std::cout << (options.json ? lines : table.text());
  return kExitDone;
}

int run_token_revoke(const Options& options) {
  TokenStore(existing_database(options)).revoke(options.operand);
  std::cerr << fmt::format("the token '{}' is revoked\n", options.operand);
  return kExitDone;
}

}  // namespace kerntune::cli
