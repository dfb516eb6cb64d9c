// Every command, with its options, help and examples.
#pragma once

#include "client/cli/arguments/parser.h"

namespace kerntune::cli {

Options default_options();
void declare_commands(Command root);

}  // namespace kerntune::cli
