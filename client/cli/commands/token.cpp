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

struct TokenOptions {
  StoreOptions store;
  std::string name;
  std::string role;
  bool json = false;
};

std::string utc_time(int64_t seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(seconds));
}

int run_token_create(const TokenOptions& options) {
  const TokenRole role = token_role_named(options.role);
  const std::string path = database_path(options.store);
  std::error_code ignored;
  const bool is_new = !std::filesystem::exists(path, ignored);
  std::cout << TokenStore(path).create(options.name, role) + '\n' << std::flush;
  std::cerr << fmt::format(
      "made the {} token '{}' in {}{}; it cannot be shown again, and only a daemon with that "
      "database takes it\n",
      name_of(role), options.name, is_new ? "the new database " : "", path);
  return kExitDone;
}

int run_token_list(const TokenOptions& options) {
  const std::vector<TokenRecord> tokens =
      TokenStore(existing_database(options.store), Access::read_only).list();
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

int run_token_revoke(const TokenOptions& options) {
  TokenStore(existing_database(options.store)).revoke(options.name);
  std::cerr << fmt::format("the token '{}' is revoked\n", options.name);
  return kExitDone;
}

}  // namespace

void add_token(Command root) {
  const auto options = std::make_shared<TokenOptions>();
  Command token = root.add("token", "Create, list and revoke a daemon's access tokens");
  token.examples({"create ci --role tune --db tuning.db", "list --db tuning.db"});
  token.add("create", "Make a token, and print it this once", run_token_create, options)
      .operand("NAME", "Whose it is", options->name)
      .text("--role", "read|tune|source|worker|admin", "What it may do", options->role)
      .required()
      .with(db_file_option, options->store)
      .examples({"ci --role tune --db tuning.db > ci.token"});
  token.add("list", "List the tokens' names and roles", run_token_list, options)
      .with(db_file_option, options->store)
      .json(options->json)
      .examples({"--db tuning.db"});
  token.add("revoke", "Refuse a token from now on", run_token_revoke, options)
      .operand("NAME", "As `token list` shows it", options->name)
      .with(db_file_option, options->store)
      .examples({"ci --db tuning.db"});
}

}  // namespace kerntune::cli
