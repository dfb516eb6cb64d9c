#include "client/cli/command_line.h"

#include <cstdlib>

#include "client/cli/arguments/completion.h"
#include "client/cli/arguments/device_options.h"
#include "client/cli/commands/command_table.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// A flag beats either variable, and KERNTUNE_SERVER beats KERNTUNE_DB.
void choose_store(Options& options, bool takes_server) {
  if (!options.server.empty() || !options.db.empty()) return;
  if (takes_server) options.server = environment("KERNTUNE_SERVER");
  if (options.server.empty()) {
    options.db = environment("KERNTUNE_DB");
  } else {
    check_address("KERNTUNE_SERVER", options.server);
  }
}

// Someone who has named a daemon does not mean this machine's default database.
void refuse_default_database(const Options& options) {
  if (options.db.empty() && !environment("KERNTUNE_SERVER").empty()) {
    throw InputError(
        "this command works on a file, not through KERNTUNE_SERVER; name it with --db");
  }
}

void complete_credentials(Options& options) {
  Credentials& credentials = options.credentials;
  if (!options.server.empty()) {
    credentials.token = environment("KERNTUNE_TOKEN");
    if (credentials.ca_file.empty()) credentials.ca_file = environment("KERNTUNE_TLS_CA");
  } else if (credentials.uses_tls() || !options.token_file.empty()) {
    throw InputError(
        "TLS and tokens are for a daemon; give its address with --server or KERNTUNE_SERVER");
  }
}

}  // namespace

Invocation parse_command_line(std::vector<std::string> arguments) {
  Parser parser("Finds the fastest schedule of a kernel, and remembers it.", default_options());
  declare_commands(parser.root());
  if (!arguments.empty() && arguments.front() == kCompleteWord) {
    return printing(completions(parser.syntax(), {arguments.begin() + 1, arguments.end()}));
  }
  Invocation invocation = parser.parse(std::move(arguments));
  choose_store(invocation.options, parser.offers("--server"));
  if (parser.offers("--db") && !parser.offers("--server") && !parser.offers("--listen")) {
    refuse_default_database(invocation.options);
  }
  complete_credentials(invocation.options);
  settle_device(invocation.options);
  return invocation;
}

}  // namespace kerntune::cli
