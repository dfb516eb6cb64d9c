#pragma once

#include "client/cli/arguments/parser.h"
#include "server/server.h"

namespace kerntune::cli {

// The flags of `serve` that configure the server, and their defaults.
void daemon_options(Command& command, ServerOptions& daemon);

}  // namespace kerntune::cli
